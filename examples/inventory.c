// A small inventory with five bugs. Built plainly, it prints a plausible answer and exits with 0.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct item {
    char code[8];
    int count;
    int price;
    char *name;
};

static struct item *item_new(const char *code, const char *name) {
    struct item *item = malloc(sizeof *item);
    for (size_t i = 0; i <= strlen(code); i++)
        item->code[i] = code[i];
    item->count = 0;
    item->name = strdup(name);
    return item;
}

static void item_rename(struct item *item, const char *name) {
    item->name = strdup(name);
}

static void item_free(struct item *item) {
    free(item->name);
    free(item);
}

static void record_sale(int *by_month, int month, int count) {
    by_month[month - 1] += count;
}

int main(void) {
    int sales[12] = {0}, targets[64] = {0};
    struct item *bolt = item_new("BOLT-M10", "bolt");

    item_rename(bolt, "hex bolt");
    record_sale(sales, 31, 2);
    if (bolt->price > 100)
        puts("expensive");

    item_free(bolt);
    printf("%d left, %d short\n", bolt->count, targets[0] - sales[0]);
    return 0;
}
