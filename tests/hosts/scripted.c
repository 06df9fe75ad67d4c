/* A host that takes the arguments `-e CODE FILE`, and runs them from frames of its own. */

#include "host.h"

__attribute__((noipa)) static void run_file(lua_State *L, const char *path) {
    CHECK(!luaL_dofile(L, path));
}

int main(int count, char **words) {
    lua_State *L = opened(luaL_newstate());
    CHECK(count == 4);
    run(L, words[2]);
    run_file(L, words[3]);
    return 0;
}
