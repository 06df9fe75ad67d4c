/* The stack, conversions, operators, tables and userdata. */
#include "exercise.h"

/* Random moves, from a seed. */
static int shuffle(lua_State *L) {
    srand(luaL_checkinteger(L, 1));
    for (int step = 0; step < 60; step++) {
        int top = lua_gettop(L), from = rand() % top + 1, to = -(rand() % top + 1);
        int span = top - from + 1;
        NUMBER(lua_checkstack(L, 4) * lua_absindex(L, to));
        switch (rand() % 8) {
        case 0: STEP(lua_pushinteger(L, step)); break;
        case 1: STEP(lua_pushfstring(L, "s%d", step)); break;
        case 2: STEP(lua_pushvalue(L, to)); break;
        case 3: STEP(lua_rotate(L, from, rand() % (2 * span + 1) - span)); break;
        case 4: STEP(lua_copy(L, from, to)); break;
        case 5: STEP(lua_settop(L, top + rand() % 3)); break;
        case 6: STEP(lua_insert(L, to)); break;
        case 7: if (top > 1) STEP(lua_remove(L, from)); break;
        }
    }
    return lua_gettop(L);
}

static int big_stack(lua_State *L) {
    NUMBER(lua_checkstack(L, 2000000));
    luaL_checkstack(L, 50000, "many");
    lua_gc(L, LUA_GCCOLLECT);
    for (int i = 1; i <= 50000; i++) lua_pushinteger(L, i);
    return 50000;
}

static int inspect(lua_State *L) {
    int valid;
    size_t length;
    printf("%s: %d%d%d%d%d%d %d%d%d%d", lua_typename(L, lua_type(L, 1)), lua_isnumber(L, 1),
           lua_isstring(L, 1), lua_iscfunction(L, 1), lua_isinteger(L, 1), lua_isuserdata(L, 1),
           lua_toboolean(L, 1), !!lua_tocfunction(L, 1), !!lua_touserdata(L, 1),
           !!lua_tothread(L, 1), !!lua_topointer(L, 1));
    lua_Number number = lua_tonumberx(L, 1, &valid);
    printf(" %g/%d", number, valid);
    lua_Integer integer = lua_tointegerx(L, 1, &valid);
    printf(" %lld/%d #%llu", integer, valid, lua_rawlen(L, 1));
    const char *text = lua_tolstring(L, 1, &length);
    printf(" %s/%zu %s\n", text ? text : "NULL", length, luaL_typename(L, 1));
    return 0;
}

static const char *format(lua_State *L, const char *pattern, ...) {
    va_list list;
    va_start(list, pattern);
    const char *text = lua_pushvfstring(L, pattern, list);
    va_end(list);
    return text;
}

static int pushes(lua_State *L) {
    char changing[] = "one";
    STEP((lua_pushnil(L), lua_pushnumber(L, 0.5), lua_pushboolean(L, 7)));
    STEP((lua_pushlightuserdata(L, NULL), lua_pushlstring(L, NULL, 0)));
    NUMBER(lua_pushthread(L));
    TEXT(lua_pushstring(L, NULL));
    TEXT(lua_pushstring(L, changing));
    changing[0] = 'O';
    TEXT(lua_pushstring(L, changing));
    TEXT(lua_pushlstring(L, "abcdef", 3));
    TEXT(lua_pushfstring(L, "%s %s %d %I %f %f %c %% %p", "a", NULL, -3, LUA_MININTEGER, 1.0, 0.1,
                         'x', (void *)0x1234));
    TEXT(format(L, "%U %U %U %U %U %U", 65L, 0x7ffL, 0x800L, 0x10ffffL, 0x3ffffffL, 0x7fffffffL));
    NUMBER(lua_stringtonumber(L, " 0x10 "));
    NUMBER(lua_stringtonumber(L, "1e2"));
    NUMBER(lua_stringtonumber(L, "1e"));
    STEP(lua_pop(L, 0));
    return 0;
}

static int bad_format(lua_State *L) { return !lua_pushfstring(L, "%y"); }

static int arithmetic(lua_State *L) {
    lua_arith(L, luaL_checkinteger(L, 1));
    return lua_gettop(L) - 1;
}

static int compare(lua_State *L) {
    lua_pushinteger(L, lua_compare(L, 2, 3, luaL_checkinteger(L, 1)));
    lua_pushinteger(L, lua_rawequal(L, 2, 3));
    return 2;
}

static int concat(lua_State *L) {
    lua_concat(L, lua_gettop(L));
    return lua_gettop(L);
}

static int length(lua_State *L) {
    lua_len(L, 1);
    lua_pushinteger(L, luaL_len(L, 1));
    return 2;
}

static int fields(lua_State *L) {
    const char *long_key = "a key that is too long for the table of short strings";
    STEP((lua_pushinteger(L, 1), lua_setfield(L, 1, "a")));
    STEP((lua_pushinteger(L, 2), lua_setfield(L, 1, long_key)));
    STEP((lua_pushstring(L, "x"), lua_seti(L, -2, 1)));
    STEP((lua_pushnumber(L, 2.0), lua_newtable(L), lua_settable(L, -3)));
    NUMBER(lua_getfield(L, 1, "a"));
    NUMBER(lua_getfield(L, 1, long_key));
    NUMBER(lua_getfield(L, 1, "absent"));
    NUMBER(lua_geti(L, 1, 2));
    NUMBER(lua_geti(L, 1, 3));
    NUMBER((lua_pushinteger(L, 1), lua_gettable(L, 1)));
    STEP((lua_pushvalue(L, -1), lua_setglobal(L, "from_c")));
    NUMBER(lua_getglobal(L, "from_c"));
    return lua_gettop(L) - 1;
}

static int raw_fields(lua_State *L) {
    int count = 0;
    STEP((lua_pushstring(L, "k"), lua_pushinteger(L, 1), lua_rawset(L, -3)));
    STEP((lua_pushinteger(L, 2), lua_rawseti(L, -2, 1)));
    STEP((lua_pushinteger(L, 3), lua_rawsetp(L, -2, &count)));
    NUMBER((lua_pushstring(L, "k"), lua_rawget(L, 1)));
    NUMBER(lua_rawgeti(L, 1, 1));
    NUMBER(lua_rawgeti(L, 1, 9));
    NUMBER(lua_rawgetp(L, 1, &count));
    for (lua_pushnil(L); lua_next(L, 1); lua_pop(L, 1)) count += lua_tointeger(L, -1);
    NUMBER(count);
    NUMBER(lua_getmetatable(L, 1));
    STEP((lua_createtable(L, 4, 4), lua_setmetatable(L, 1)));
    STEP((lua_pushnil(L), lua_setmetatable(L, 1)));
    NUMBER(lua_getmetatable(L, 1));
    lua_pushnil(L);
    lua_pushnil(L);
    lua_rawset(L, 1);
    return 0;
}

static int user_values(lua_State *L) {
    void *block = lua_newuserdatauv(L, 24, 2);
    NUMBER(block == lua_touserdata(L, 1) && (size_t)block % sizeof(double) == 0);
    NUMBER(lua_rawlen(L, 1));
    for (int n = 0; n <= 3; n++) NUMBER((lua_pushfstring(L, "v%d", n), lua_setiuservalue(L, 1, n)));
    lua_gc(L, LUA_GCCOLLECT);
    for (int n = 0; n <= 3; n++) NUMBER(lua_getiuservalue(L, 1, n));
    STEP(lua_pop(L, 0));
    lua_newuserdatauv(L, (size_t)1 << 60, 0);
    return 0;
}

static int append(lua_State *L) {
    lua_pushvalue(L, lua_upvalueindex(1));
    lua_pushvalue(L, 1);
    lua_concat(L, 2);
    lua_copy(L, -1, lua_upvalueindex(1));
    lua_pushinteger(L, lua_type(L, lua_upvalueindex(3)));
    lua_pushstring(L, lua_tostring(L, lua_upvalueindex(2)));
    return 3;
}

static int appender(lua_State *L) {
    lua_pushcclosure(L, append, 2);
    return 1;
}

/* A function pushed again by its address, and what calling that address gives. */
static int by_address(lua_State *L) {
    lua_CFunction function = lua_tocfunction(L, 1);
    lua_pushcfunction(L, function);
    NUMBER(lua_rawequal(L, 1, -1));
    lua_pop(L, 1);
    lua_remove(L, 1);
    return function(L);
}

/* Mistakes, with which PUC Lua may crash. */
static int push_unasked(lua_State *L) {
    for (int i = 1; i <= 5000; i++) lua_pushinteger(L, i);
    return 5000;
}

static int raw_item(lua_State *L) { return lua_rawgeti(L, 1, 1) >= 0; }

static int claim_results(lua_State *L) { return luaL_checkinteger(L, 1); }

const luaL_Reg value_tests[] = {
    {"shuffle", shuffle}, {"big_stack", big_stack}, {"inspect", inspect}, {"pushes", pushes},
    {"bad_format", bad_format}, {"arithmetic", arithmetic}, {"compare", compare},
    {"concat", concat}, {"length", length}, {"fields", fields}, {"raw_fields", raw_fields},
    {"user_values", user_values}, {"appender", appender}, {"by_address", by_address},
    {"push_unasked", push_unasked}, {"raw_item", raw_item}, {"claim_results", claim_results},
    {"placeholder", NULL}, {NULL, NULL},
};
