// `container_of`, trailing arrays, unions, and clearing from one member on.
//@ modes: cc run
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#define container_of(p, type, member) ((type *)((char *)(p) - offsetof(type, member)))
struct job { char tag[4]; long cost; char name[8]; short counts[4]; long id; };
struct text { long length; char bytes[4]; };
struct __attribute__((aligned(32))) padded { int length; int items[2]; };
struct cell { union { char small[4]; long large[4]; } as; int next; };
static long id_of(char *name) { return container_of(name, struct job, name)->id; }
int main(int one, char **words) {
    struct job *job = calloc(1, sizeof *job);
    char *tag = job->tag;
    container_of(tag, struct job, tag)->id = 5;
    memset(job->name, 0, sizeof *job - offsetof(struct job, name));
    memcpy(&job->tag, "twelve bytes", 11 + one);
    struct text *text = calloc(1, sizeof *text + 20);
    struct padded *padded = aligned_alloc(32, 128);
    struct cell cell = {0};
    text->bytes[20 * one] = padded->items[20 * one] = cell.as.small[9 * one] = 1;
    printf("%ld %ld\n", id_of(job->name), cell.as.large[1]);
    free(job), free(text), free(padded);
}
