# 1 "demo.h" 1
typedef unsigned long size_t;
typedef struct stream { int bits : 3; union { char name[8]; } u; } stream, *handle;
enum mode { READ = 1 << 2, WRITE };
extern void *copy(void *__restrict to, const void *from, size_t count) __attribute__((nonnull(1, 2), access(read_only, 2, 3)));
int (*lookup(const char *name, int (*order)(handle, handle), ...))(long double[static 4]) __asm__("" "lookup64");
static inline _Bool is_open(const stream *it) { return it->bits != '}'; }
extern __typeof__(copy) move;
[[nodiscard]] char *name_of(enum mode mode, char text[16]);
