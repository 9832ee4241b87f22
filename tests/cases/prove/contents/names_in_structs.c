// Each struct of an array holds a string.
//@ modes: prove
#include <stdio.h>
#include <string.h>
struct person { int age; char name[12]; };
int main(void) {
    struct person people[30];
    char line[40];
    int n = 0;
    for (; n < 30 && fgets(line, sizeof line, stdin); n++) {
        people[n].age = line[0];
        strncpy(people[n].name, line, sizeof people[n].name);
        if (!BAD) people[n].name[sizeof people[n].name - 1] = 0;
    }
    for (int i = 0; i < n; i++) printf("%s %d\n", people[i].name, people[i].age); //~ out-of-bounds
}
