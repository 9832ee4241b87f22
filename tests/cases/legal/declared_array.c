// An array that is only declared here has no initialiser for the pass to look at.
//@ unit: OTHER
#ifdef OTHER
int table[4] = {0, 1, 2, 3};
#else
extern int table[4];
static int first(const int *row) { return *row; }
int main(void) { return table[0] + first(table); }
#endif
