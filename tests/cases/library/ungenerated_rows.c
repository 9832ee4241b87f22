// Calls every function for which crates/contracts/tests/generated cannot make a call that is one byte short.
//@ modes: cc light
//@ opt: -O0
//@ flags: -fno-builtin -lcrypto -lzstd -lcurl -lresolv
#define _GNU_SOURCE
#include <ctype.h>
#include <curl/curl.h>
#include <dirent.h>
#include <fcntl.h>
#include <link.h>
#include <malloc.h>
#include <mqueue.h>
#include <net/if.h>
#include <openssl/aes.h>
#include <openssl/hmac.h>
#include <openssl/x509.h>
#include <resolv.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/fanotify.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <sys/klog.h>
#include <sys/msg.h>
#include <sys/shm.h>
#include <sys/timerfd.h>
#include <unistd.h>
#include <zstd.h>

#define BOTH(type) type##_free(type##_new())

static int nothing(void) { return 0; }

static void ciphers(void) {
    unsigned char text[16] = "a block", vector[16] = {0}, *out = malloc(BAD ? 15 : 16), room[16];
    AES_KEY key, back;
    int used = 0;
    AES_set_encrypt_key(text, 128, &key), AES_set_decrypt_key(text, 128, &back);
    AES_encrypt(text, out, &key); //~ out-of-bounds blame=caller: `AES_encrypt` writes 16 bytes
    AES_ecb_encrypt(text, room, &key, 1), AES_decrypt(room, room, &back);
    AES_cbc_encrypt(text, room, 16, &key, vector, 1), AES_cfb8_encrypt(text, room, 16, &key, vector, &used, 1);
    AES_cfb128_encrypt(text, room, 16, &key, vector, &used, 1), AES_ofb128_encrypt(text, room, 16, &key, vector, &used);
    free(out);
}

static void handles(void) {
    BOTH(BN), BOTH(BN_CTX), BOTH(BUF_MEM), BOTH(EVP_CIPHER_CTX), BOTH(EVP_MD_CTX), BOTH(EVP_PKEY), BOTH(HMAC_CTX);
    BOTH(RSA), BOTH(X509), BOTH(X509_NAME), BOTH(X509_STORE), BOTH(X509_STORE_CTX);
    BN_free(BN_secure_new()), BN_CTX_free(BN_CTX_secure_new());
    BIO_free(BIO_new_fd(1, BIO_NOCLOSE)), BIO_free(BIO_new_socket(socket(AF_UNIX, SOCK_STREAM, 0), BIO_CLOSE));
    ZSTD_freeCCtx(ZSTD_createCCtx()), ZSTD_freeCStream(ZSTD_createCStream());
    ZSTD_freeDCtx(ZSTD_createDCtx()), ZSTD_freeDStream(ZSTD_createDStream());
    curl_easy_cleanup(curl_easy_init()), curl_multi_cleanup(curl_multi_init());
    curl_share_cleanup(curl_share_init()), curl_url_cleanup(curl_url());
    fclose(tmpfile()), fclose(tmpfile64()), closedir(fdopendir(open("/", O_RDONLY)));
    struct if_nameindex *interfaces = if_nameindex();
    if (interfaces)
        if_freenameindex(interfaces);
}

static void descriptors(void) {
    int null = open("/dev/null", O_RDONLY);
    struct flock lock = {.l_type = F_RDLCK};
    fcntl(null, F_GETLK, &lock), fcntl64(null, F_GETLK, &lock);
    void *window = malloc(sizeof(struct winsize) - BAD);
    ioctl(null, TIOCGWINSZ, window); //~ out-of-bounds blame=caller: `ioctl` writes 8 bytes
    free(window);
    close(dup(null)), close(dup2(null, 90)), close(dup3(null, 90, 0)), close(epoll_create(1)), close(epoll_create1(0));
    close(eventfd(0, 0)), close(fanotify_init(0, O_RDONLY)), close(inotify_init()), close(inotify_init1(0));
    close(posix_openpt(O_RDWR)), close(timerfd_create(CLOCK_MONOTONIC, 0));
    mq_close(-1), klogctl(-1, NULL, 0), msgctl(-1, IPC_STAT, &(struct msqid_ds){}), shmctl(-1, IPC_STAT, &(struct shmid_ds){});
}

int main(void) {
    ciphers(), handles(), descriptors();
    free(aligned_alloc(64, 64)), free(memalign(64, 1)), free(valloc(1)), free(get_current_dir_name());
    free(reallocarray(realloc(calloc(1, 1), 2), 3, 1));
    atexit((void *)nothing), at_quick_exit((void *)nothing), on_exit((void *)nothing, NULL);
    dl_iterate_phdr((void *)nothing, NULL);
    unsigned char message[] = "\1a\2bc";
    char name[8];
    dn_expand(message, message + 6, message, name, sizeof name), dn_skipname(message, message + 6);
    int c = *(char *)rawmemchr(name, 'c');
    (isalnum)(c), (isalpha)(c), (isblank)(c), (iscntrl)(c), (isdigit)(c), (isgraph)(c), (islower)(c), (isprint)(c);
    (ispunct)(c), (isspace)(c), (isupper)(c);
    (isxdigit)(BAD ? c + 256 : c); //~ bad-argument blame=caller: `isxdigit` requires
}
