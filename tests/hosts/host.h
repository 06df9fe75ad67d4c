/* What the test hosts share. Each is linked to liblua5.4.so.0, and runs on either library. */

#define _GNU_SOURCE
#include <lauxlib.h>
#include <lualib.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define CHECK(holds) \
    ((holds) ? (void)0 : (fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #holds), exit(1)))

typedef struct {
    const char *name;
    void (*run)(void);
} Scenario;

/* The words after the scenario's name. */
static char **arguments;

static inline int run_scenario(const Scenario *scenario, char **words) {
    for (arguments = words + 2; scenario->name; scenario++) {
        if (words[1] && !strcmp(scenario->name, words[1])) {
            scenario->run();
            return 0;
        }
    }
    fprintf(stderr, "no such scenario\n");
    return 2;
}

static inline lua_State *opened(lua_State *L) {
    CHECK(L);
    luaL_openlibs(L);
    return L;
}

static inline void run_named(lua_State *L, const char *name, const char *source) {
    if (luaL_loadbuffer(L, source, strlen(source), name) || lua_pcall(L, 0, 0, 0)) {
        fprintf(stderr, "%s\n", lua_tostring(L, -1));
        exit(1);
    }
}

static inline void run(lua_State *L, const char *source) { run_named(L, source, source); }

static inline void in_threads(long count, void *(*body)(void *)) {
    pthread_t threads[count];
    for (long i = 0; i < count; i++) CHECK(!pthread_create(&threads[i], NULL, body, (void *)i));
    for (long i = 0; i < count; i++) pthread_join(threads[i], NULL);
}

static inline double cpu_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}
