/* What a program can ask of memtether. */
#ifndef MEMTETHER_H
#define MEMTETHER_H
#endif
