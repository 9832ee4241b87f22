source_filename = "s.c"
target datalayout = "e-m:e-p270:32:32-p271:32:32-p272:64:64-i64:64-i128:128-f80:128-n8:16:32:64-S128"
target triple = "x86_64-pc-linux-gnu"
%struct.node = type { ptr, [4 x i8] }
@first = dso_local global { ptr, [4 x i8], [4 x i8] } { ptr @first, [4 x i8] c"a\0A\00\00", [4 x i8] zeroinitializer }, align 8, !dbg !0
define dso_local i32 @walk(ptr noundef %0, i64 noundef %1) #0 !dbg !22 {
  %3 = alloca i32, align 4
  %4 = alloca ptr, align 8
  %5 = alloca i64, align 8
  store ptr %0, ptr %4, align 8
    #dbg_declare(ptr %4, !28, !DIExpression(), !29)
  store i64 %1, ptr %5, align 8
    #dbg_declare(ptr %5, !30, !DIExpression(), !31)
  br label %6, !dbg !32
6:                                                ; preds = %31, %2
  %7 = load ptr, ptr %4, align 8, !dbg !33
  %8 = icmp ne ptr %7, null, !dbg !36
  br i1 %8, label %9, label %35, !dbg !36
9:                                                ; preds = %6
  %10 = load ptr, ptr %4, align 8, !dbg !37
  %11 = getelementptr inbounds nuw %struct.node, ptr %10, i32 0, i32 1, !dbg !38
  %12 = load i64, ptr %5, align 8, !dbg !39
  %13 = getelementptr inbounds [4 x i8], ptr %11, i64 0, i64 %12, !dbg !37
  %14 = load i8, ptr %13, align 1, !dbg !37
  %15 = sext i8 %14 to i32, !dbg !37
  switch i32 %15, label %30 [
    i32 1, label %16
  ], !dbg !40
16:                                               ; preds = %9
  %17 = load i64, ptr %5, align 8, !dbg !41
  %18 = icmp ne i64 %17, 0, !dbg !41
  br i1 %18, label %19, label %23, !dbg !41
19:                                               ; preds = %16
  %20 = load i64, ptr %5, align 8, !dbg !43
  %21 = sitofp i64 %20 to double, !dbg !43
  %22 = fmul double -1.500000e+00, %21, !dbg !44
  br label %27, !dbg !41
23:                                               ; preds = %16
  %24 = load ptr, ptr %4, align 8, !dbg !45
  %25 = call i32 @walk(ptr noundef %24, i64 noundef 0), !dbg !46
  %26 = sitofp i32 %25 to double, !dbg !46
  br label %27, !dbg !41
27:                                               ; preds = %23, %19
  %28 = phi double [ %22, %19 ], [ %26, %23 ], !dbg !41
  %29 = fptosi double %28 to i32, !dbg !41
  store i32 %29, ptr %3, align 4, !dbg !47
  br label %36, !dbg !47
30:                                               ; preds = %9
  br label %31, !dbg !48
31:                                               ; preds = %30
  %32 = load ptr, ptr %4, align 8, !dbg !49
  %33 = getelementptr inbounds nuw %struct.node, ptr %32, i32 0, i32 0, !dbg !50
  %34 = load ptr, ptr %33, align 8, !dbg !50
  store ptr %34, ptr %4, align 8, !dbg !51
  br label %6, !dbg !52, !llvm.loop !53
35:                                               ; preds = %6
  store i32 0, ptr %3, align 4, !dbg !56
  br label %36, !dbg !56
36:                                               ; preds = %35, %27
  %37 = load i32, ptr %3, align 4, !dbg !57
  ret i32 %37, !dbg !57
}
!llvm.dbg.cu = !{!2}
!llvm.module.flags = !{!14, !15, !16, !17, !18, !19, !20}
!llvm.ident = !{!21}
!0 = !DIGlobalVariableExpression(var: !1, expr: !DIExpression())
!1 = distinct !DIGlobalVariable(name: "first", scope: !2, file: !3, line: 1, type: !5, isLocal: false, isDefinition: true)
!2 = distinct !DICompileUnit(language: DW_LANG_C11, file: !3, producer: "clang", isOptimized: false, runtimeVersion: 0, emissionKind: FullDebug, globals: !4, splitDebugInlining: false, nameTableKind: None)
!3 = !DIFile(filename: "s.c", directory: "/src", checksumkind: CSK_MD5, checksum: "f30d9c59eed5453fe613311e8219266c")
!4 = !{!0}
!5 = distinct !DICompositeType(tag: DW_TAG_structure_type, name: "node", file: !3, line: 1, size: 128, elements: !6)
!6 = !{!7, !9}
!7 = !DIDerivedType(tag: DW_TAG_member, name: "next", scope: !5, file: !3, line: 1, baseType: !8, size: 64)
!8 = !DIDerivedType(tag: DW_TAG_pointer_type, baseType: !5, size: 64)
!9 = !DIDerivedType(tag: DW_TAG_member, name: "name", scope: !5, file: !3, line: 1, baseType: !10, size: 32, offset: 64)
!10 = !DICompositeType(tag: DW_TAG_array_type, baseType: !11, size: 32, elements: !12)
!11 = !DIBasicType(name: "char", size: 8, encoding: DW_ATE_signed_char)
!12 = !{!13}
!13 = !DISubrange(count: 4)
!14 = !{i32 7, !"Dwarf Version", i32 5}
!15 = !{i32 2, !"Debug Info Version", i32 3}
!16 = !{i32 1, !"wchar_size", i32 4}
!17 = !{i32 8, !"PIC Level", i32 2}
!18 = !{i32 7, !"PIE Level", i32 2}
!19 = !{i32 7, !"uwtable", i32 2}
!20 = !{i32 7, !"frame-pointer", i32 2}
!22 = distinct !DISubprogram(name: "walk", scope: !3, file: !3, line: 2, type: !23, scopeLine: 2, flags: DIFlagPrototyped, spFlags: DISPFlagDefinition, unit: !2, retainedNodes: !27)
!23 = !DISubroutineType(types: !24)
!24 = !{!25, !8, !26}
!25 = !DIBasicType(name: "int", size: 32, encoding: DW_ATE_signed)
!26 = !DIBasicType(name: "long", size: 64, encoding: DW_ATE_signed)
!27 = !{}
!28 = !DILocalVariable(name: "it", arg: 1, scope: !22, file: !3, line: 2, type: !8)
!29 = !DILocation(line: 2, column: 23, scope: !22)
!30 = !DILocalVariable(name: "n", arg: 2, scope: !22, file: !3, line: 2, type: !26)
!31 = !DILocation(line: 2, column: 32, scope: !22)
!32 = !DILocation(line: 3, column: 5, scope: !22)
!33 = !DILocation(line: 3, column: 12, scope: !34)
!34 = distinct !DILexicalBlock(scope: !35, file: !3, line: 3, column: 5)
!35 = distinct !DILexicalBlock(scope: !22, file: !3, line: 3, column: 5)
!36 = !DILocation(line: 3, column: 5, scope: !35)
!37 = !DILocation(line: 4, column: 17, scope: !34)
!38 = !DILocation(line: 4, column: 21, scope: !34)
!39 = !DILocation(line: 4, column: 26, scope: !34)
!40 = !DILocation(line: 4, column: 9, scope: !34)
!41 = !DILocation(line: 4, column: 47, scope: !42)
!42 = distinct !DILexicalBlock(scope: !34, file: !3, line: 4, column: 30)
!43 = !DILocation(line: 4, column: 58, scope: !42)
!44 = !DILocation(line: 4, column: 56, scope: !42)
!45 = !DILocation(line: 4, column: 67, scope: !42)
!46 = !DILocation(line: 4, column: 62, scope: !42)
!47 = !DILocation(line: 4, column: 40, scope: !42)
!48 = !DILocation(line: 4, column: 75, scope: !42)
!49 = !DILocation(line: 3, column: 21, scope: !34)
!50 = !DILocation(line: 3, column: 25, scope: !34)
!51 = !DILocation(line: 3, column: 19, scope: !34)
!52 = !DILocation(line: 3, column: 5, scope: !34)
!53 = distinct !{!53, !36, !54, !55}
!54 = !DILocation(line: 4, column: 75, scope: !35)
!55 = !{!"llvm.loop.mustprogress"}
!56 = !DILocation(line: 5, column: 5, scope: !22)
!57 = !DILocation(line: 6, column: 1, scope: !22)
