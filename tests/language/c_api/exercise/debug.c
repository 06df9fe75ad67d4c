/* The debug interface and hooks. */
#include "exercise.h"

static void describe(const lua_Debug *record) {
    printf("%s '%s' %s %s/%zu %s:%d %d-%d %d %d %d %d\n", record->namewhat,
           record->name ? record->name : "NULL", record->what, record->source, record->srclen,
           record->short_src, record->currentline, record->linedefined, record->lastlinedefined,
           record->nups, record->nparams, record->isvararg, !!record->istailcall);
}

static int walk(lua_State *L) {
    lua_Debug record;
    lua_State *subject = lua_isthread(L, 1) ? lua_tothread(L, 1) : L;
    for (int level = 0; lua_getstack(subject, level, &record); level++) {
        NUMBER(lua_getinfo(subject, "nSlutf", &record));
        lua_pop(subject, 1);
        lua_gc(L, LUA_GCCOLLECT);
        describe(&record);
    }
    NUMBER(lua_getstack(subject, -1, &record));
    luaL_traceback(L, subject, "message", 0);
    luaL_traceback(L, subject, NULL, 1);
    return 2;
}

static int function_info(lua_State *L) {
    lua_Debug record;
    TEXT(lua_getlocal(L, NULL, 1));
    TEXT(lua_getlocal(L, NULL, 9));
    NUMBER((lua_pushvalue(L, 1), lua_getinfo(L, ">?", &record)));
    NUMBER(lua_getinfo(L, ">nSlutLf", &record));
    describe(&record);
    return 2;
}

static int locals(lua_State *L) {
    lua_Debug record;
    lua_getstack(L, 1, &record);
    for (int n = -3; n <= 3; n++) TEXT(lua_getlocal(L, &record, n));
    TEXT((lua_pushstring(L, "changed"), lua_setlocal(L, &record, 2)));
    TEXT((lua_pushstring(L, "unused"), lua_setlocal(L, &record, 99)));
    show_stack(L, "locals");
    return 0;
}

static int upvalues(lua_State *L) {
    for (int n = 0; n <= 3; n++) TEXT(lua_getupvalue(L, 1, n));
    TEXT((lua_pushstring(L, "set"), lua_setupvalue(L, 1, 1)));
    TEXT((lua_pushstring(L, "unused"), lua_setupvalue(L, 1, 9)));
    NUMBER(lua_upvalueid(L, 1, 9) == NULL);
    NUMBER(lua_upvalueid(L, 1, 1) == lua_upvalueid(L, 2, 1));
    if (!lua_iscfunction(L, 1)) lua_upvaluejoin(L, 2, 1, 1, 1);
    NUMBER(lua_upvalueid(L, 1, 1) == lua_upvalueid(L, 2, 1));
    show_stack(L, "upvalues");
    return 0;
}

static void report(lua_State *L, lua_Debug *record) {
    int line = record->currentline;
    luaL_checkstack(L, 100, NULL);
    lua_gc(L, LUA_GCCOLLECT);
    for (int i = 0; i < 100; i++) lua_pushnil(L);
    lua_getinfo(L, "nSr", record);
    printf("event %d line %d %s %s", record->event, line, record->what,
           record->name ? record->name : "?");
    if (record->event != LUA_HOOKLINE) printf(" %d values", record->ntransfer);
    printf("\n");
}

static void fail(lua_State *L, lua_Debug *record) { luaL_error(L, "hook of event %d", record->event); }

static void pause(lua_State *L, lua_Debug *record) {
    (void)record;
    lua_yield(L, 0);
}

static int set_hook(lua_State *L) {
    static const char *const names[] = {"report", "fail", "pause", "none", NULL};
    const lua_Hook hooks[] = {report, fail, pause, NULL};
    lua_State *subject = lua_tothread(L, 1);
    lua_Hook hook = hooks[luaL_checkoption(L, 2, NULL, names)];
    lua_sethook(subject, hook, luaL_checkinteger(L, 3), luaL_optinteger(L, 4, 0));
    NUMBER(lua_gethook(subject) == hook);
    NUMBER(lua_gethookmask(subject));
    NUMBER(lua_gethookcount(subject));
    return 0;
}

/* Calls a function with no hook, and puts the hook back. */
static int unhooked(lua_State *L) {
    lua_Hook hook = lua_gethook(L);
    int mask = lua_gethookmask(L), count = lua_gethookcount(L);
    lua_sethook(L, NULL, 0, 0);
    lua_call(L, 0, 0);
    lua_sethook(L, hook, mask, count);
    return 0;
}

const luaL_Reg debug_tests[] = {
    {"walk", walk}, {"function_info", function_info}, {"locals", locals}, {"upvalues", upvalues},
    {"set_hook", set_hook}, {"unhooked", unhooked}, {NULL, NULL},
};
