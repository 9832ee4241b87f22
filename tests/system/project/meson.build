project('app', 'c', 'cpp', default_options: ['libdir=lib'])
libraries = [static_library('archive', 'archive.c'), shared_library('shared', 'shared.c', install: true)]
executable('app', 'main.cpp', link_with: libraries, install: true, install_rpath: '$ORIGIN/../lib')
