#include <stdlib.h>
int global;
int main(void) {
    int local = 0;
    char *volatile block = malloc(8); //~ allocated
    void *volatile wrong[] = {block + 1, &local, &global};
    free(BAD ? wrong[0] : 0); //~ invalid-free block.segment=heap
    free(BAD ? wrong[1] : 0); //~ invalid-free block.name=local
    free(BAD ? wrong[2] : 0); //~ invalid-free block.name=global
    free(block); //~ freed
    if (BAD) free(block); //~ double-free
}
