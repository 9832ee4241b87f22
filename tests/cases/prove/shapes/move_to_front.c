// A node that is found moves to the head of its list.
//@ modes: prove
#include <stdio.h>
#include <stdlib.h>
struct node { struct node *next; int key; };
static struct node *head;
static void touch(int key) {
    struct node *before = NULL, *at = head;
    while (at && at->key != key) before = at, at = at->next;
    if (at && (before || BAD)) before->next = at->next; //~ null-dereference
    else if (at || !(at = malloc(sizeof *at))) return;
    at->key = key, at->next = head, head = at;
}
int main(void) {
    for (int c; (c = getchar()) != EOF;) touch(c);
    while (head) { struct node *next = head->next; free(head); head = next; }
}
