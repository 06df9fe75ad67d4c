/* Whole states, the collector, allocators, warnings and panics. */
#include "exercise.h"

static int collector(lua_State *L) {
    NUMBER(lua_gc(L, LUA_GCSTOP));
    NUMBER(lua_gc(L, LUA_GCISRUNNING));
    int before = lua_gc(L, LUA_GCCOUNT);
    lua_newuserdatauv(L, 1 << 20, 0);
    NUMBER(lua_gc(L, LUA_GCCOUNT) - before >= 1024 && lua_gc(L, LUA_GCCOUNTB) < 1024);
    lua_pop(L, 1);
    NUMBER(lua_gc(L, LUA_GCRESTART));
    NUMBER(lua_gc(L, LUA_GCISRUNNING));
    NUMBER(lua_gc(L, LUA_GCCOLLECT));
    NUMBER(lua_gc(L, LUA_GCCOUNT) - before < 512);
    lua_gc(L, LUA_GCINC, 160, 200, 12);
    NUMBER(lua_gc(L, LUA_GCSETPAUSE, 200));
    NUMBER(lua_gc(L, LUA_GCSETSTEPMUL, 100));
    while (!lua_gc(L, LUA_GCSTEP, 0)) continue;
    NUMBER(lua_gc(L, LUA_GCGEN, 0, 0));
    NUMBER(lua_gc(L, LUA_GCINC, 0, 0, 0));
    NUMBER(lua_gc(L, 99));
    return 0;
}

static int finalize(lua_State *L) {
    printf("finalizing %d\n", *(int *)lua_touserdata(L, 1));
    return 0;
}

static int finalizable(lua_State *L) {
    *(int *)lua_newuserdatauv(L, sizeof(int), 0) = luaL_checkinteger(L, 1);
    lua_createtable(L, 0, 1);
    lua_pushcfunction(L, finalize);
    lua_setfield(L, -2, "__gc");
    lua_setmetatable(L, -2);
    return 1;
}

static void show_warning(void *prefix, const char *piece, int continues) {
    printf("%s '%s' %d\n", (char *)prefix, piece, continues);
}

/* Runs its argument in a state of its own. */
static int other_state(lua_State *outer) {
    lua_State *L = luaL_newstate();
    luaL_openlibs(L);
    lua_register(L, "finalizable", finalizable);
    lua_setwarnf(L, show_warning, "warning");
    lua_warning(L, "first", 1);
    lua_warning(L, "second", 0);
    NUMBER(luaL_dostring(L, luaL_checkstring(outer, 1)));
    show_stack(L, "other state");
    lua_close(L);
    return 0;
}

static void *allocate(void *data, void *block, size_t old_size, size_t size) {
    (void)data, (void)old_size;
    return size ? realloc(block, size) : (free(block), NULL);
}

static int bare_state(lua_State *outer) {
    static const luaL_Reg libraries[] = {
        {LUA_GNAME, luaopen_base}, {"package", luaopen_package}, {"coroutine", luaopen_coroutine},
        {"table", luaopen_table}, {"io", luaopen_io}, {"os", luaopen_os},
        {"string", luaopen_string}, {"math", luaopen_math}, {"utf8", luaopen_utf8},
        {"debug", luaopen_debug}, {NULL, NULL},
    };
    int count, first, second;
    void *data;
    lua_State *L = lua_newstate(allocate, &first);
    NUMBER(lua_getallocf(L, &data) == allocate && data == &first);
    lua_setallocf(L, allocate, &second);
    NUMBER(lua_getallocf(L, &data) == allocate && data == &second);
    NUMBER(lua_getglobal(L, "print"));
    for (const luaL_Reg *library = libraries; library->name; library++) {
        luaL_requiref(L, library->name, library->func, 1);
    }
    STEP(lua_settop(L, 0));

    *(void **)lua_getextraspace(L) = &first;
    NUMBER(*(void **)lua_getextraspace(lua_newthread(L)) == &first);

    luaL_loadstring(L, luaL_checkstring(outer, 1));
    NUMBER(lua_resume(L, NULL, 0, &count));
    NUMBER(lua_status(L));
    TEXT(lua_tostring(L, -count));
    lua_pop(L, count);
    lua_gc(L, LUA_GCCOLLECT);
    lua_pushstring(L, "back");
    NUMBER(lua_resume(L, NULL, 1, &count));
    STEP(NUMBER(luaL_dostring(L, "return coroutine.isyieldable()")));
    lua_close(L);
    return 0;
}

static jmp_buf after_panic;

static int escape(lua_State *L) {
    TEXT(lua_tostring(L, -1));
    longjmp(after_panic, 1);
}

static int panic(lua_State *outer) {
    lua_State *L = luaL_newstate();
    if (lua_toboolean(outer, 1)) NUMBER(lua_atpanic(L, escape) != NULL);
    if (!setjmp(after_panic)) luaL_error(L, "nobody catches %s", "this");
    lua_close(L);
    return 0;
}

static int miscellany(lua_State *L) {
    void *data;
    lua_Alloc allocator = lua_getallocf(L, &data);
    char *block = strcpy(allocator(data, NULL, 0, 5), "kept");
    TEXT(block = allocator(data, block, 5, 5000));
    NUMBER(allocator(data, block, 5000, 0) == NULL);
    NUMBER(lua_version(L));
    NUMBER(lua_setcstacklimit(L, 1000));
    NUMBER(strncmp(lua_ident, "$LuaVersion: Lua 5.4", 20));
    return 0;
}

const luaL_Reg state_tests[] = {
    {"collector", collector}, {"finalizable", finalizable}, {"other_state", other_state},
    {"bare_state", bare_state}, {"panic", panic}, {"miscellany", miscellany}, {NULL, NULL},
};
