// A race names both accesses, their threads, the locks that they held and the variable.
//@ modes: cc threads
//@ checks: thread
//@ opt: -O0
//@ snapshot
#include "turns.h"

static pthread_mutex_t deposits = PTHREAD_MUTEX_INITIALIZER, withdrawals = PTHREAD_MUTEX_INITIALIZER;
static struct { int number, balance; } account;

static void deposit(void) {
    pthread_mutex_lock(&deposits);
    account.balance = 100;
    pthread_mutex_unlock(&deposits);
}
static void withdraw(void) {
    pthread_mutex_lock(BAD ? &withdrawals : &deposits);
    account.balance = 70; //~ data-race block.name=account: by the main thread races with a write of 4 bytes by thread 1
    pthread_mutex_unlock(BAD ? &withdrawals : &deposits);
}
int main(void) {
    in_turn(deposit, withdraw);
}
