/* A host that loads and unloads the library, in a thread that outlives each use. */

#include "host.h"

#include <dlfcn.h>

#define FIND(name) ((__typeof__(&name))dlsym(library, #name))

static void *load_and_unload(void *unused) {
    for (int round = 0; round < 3; round++) {
        void *library = dlopen("liblua5.4.so.0", RTLD_NOW);
        CHECK(library);
        lua_State *L = FIND(luaL_newstate)();
        FIND(luaL_openlibs)(L);
        CHECK(!FIND(luaL_loadstring)(L, "print((('%d apples'):format(3):gsub('%a+', 'pears')))"));
        CHECK(!FIND(lua_pcallk)(L, 0, 0, 0, 0, NULL));
        FIND(lua_close)(L);
        CHECK(!dlclose(library));
    }
    return NULL;
}

int main(void) {
    in_threads(1, load_and_unload);
    load_and_unload(NULL);
    return 0;
}
