// Clang marks no scope for a compound literal, nor for a local that follows a label or that a jump passes over.
//@ modes: prove
static int second(const int *pair) { return pair[1]; }
int literal(int c) {
    int *p = (int[]){1, 2}, sum = 0;
    for (int i = 0; i < 2; i++) sum += p[i] + second((int[]){i, c});
    if (c) {
        p = c > 1 ? &(int){3} : &(int){4};
        if (!BAD) return *p;
    }
    return sum + *p; //~ use-after-scope certain=false
}
int without_braces(void) {
    int own = 0, *p = &own;
    do p = BAD ? &(int){1} : p;
    while (0);
    return *p; //~ use-after-scope certain=false
}
int after_a_label(int c) {
    int own = 0, *p = &own;
    if (c) goto again;
again:
    for (int i = 0; i < 3; i++) {
    inner:;
        int retval = *p; //~ use-after-scope certain=false
        p = &retval;
        if (*p) goto inner;
        if (!BAD) p = &own;
    }
    return own;
}
int passed_over(int c) {
    int own = 0, *p = &own;
    switch (c) {
        int local;
    case 1: local = 1, p = &local;
    case 2: own = *p, p = BAD ? p : &own;
    }
    return *p; //~ use-after-scope certain=false
}
static inline __attribute__((always_inline)) int *choose(int copy, int *other) { return BAD ? &copy : other; }
int inlined(int own) {
    return *choose(1, &own); //~ use-after-scope certain=false
}
struct box { int value; };
struct box returned(int c) {
    int own = 0, *p = &own;
    {
        struct box box = {1};
        p = BAD ? &box.value : p;
        if (c) return box;
    }
    return (struct box){*p}; //~ use-after-scope
}
