// A circle of waits, here through two locks and a join, ends the program with a report.
//@ modes: cc threads
//@ checks: thread
//@ opt: -O1
//@ status: 1
#include "turns.h"

pthread_mutex_t left, right;

static void inner(void) {
    pthread_mutex_lock(&right);
    give_turn(1);
    pthread_mutex_lock(&left);
    pthread_mutex_unlock(&left);
    pthread_mutex_unlock(&right);
}
static void outer(void) {
    await_turn(1);
    pthread_mutex_lock(&right);
    pthread_mutex_unlock(&right);
}
int main(void) {
    pthread_mutex_lock(&left);
    pthread_t first = start(inner), second = start(outer);
    if (!BAD) pthread_mutex_unlock(&left);
    pthread_join(second, NULL); //~? lock-order: deadlock
    pthread_join(first, NULL);
}
