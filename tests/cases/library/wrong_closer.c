//@ modes: cc run light
#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>

int main(void) {
    FILE *command = popen("exit 0", "r");
    DIR *volatile directory = opendir("/");
#if BAD
    fclose(command); //~ bad-argument blame=caller: `fclose` closes a `FILE`, but `stream` was opened as a `pipe`
    free(directory); //~ mismatched-free: `DIR`
#else
    pclose(command);
    closedir(directory);
#endif
}
