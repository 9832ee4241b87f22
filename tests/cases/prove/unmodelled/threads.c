// Another thread may change an index between its test and its use.
//@ modes: prove
//@ stderr: the prover does not model memory that threads may share
#include <pthread.h>
static int index_, table[4];
static void *raise_index(void *unused) { index_ = 9; return unused; }
int read_table(void) { return index_ >= 0 && index_ < 4 ? table[index_] : 0; }
int main(void) {
#if BAD
    pthread_t thread;
    pthread_create(&thread, NULL, raise_index, NULL);
#endif
    return table[read_table()]; //~ out-of-bounds certain=false
}
