/* A C module whose functions do almost nothing but use the Lua API. */
#include <lauxlib.h>
#include <lua.h>

static int add(lua_State *L) {
    lua_pushinteger(L, luaL_checkinteger(L, 1) + luaL_checkinteger(L, 2));
    return 1;
}

static int total(lua_State *L) {
    lua_Integer sum = 0, length = luaL_len(L, 1);
    for (lua_Integer i = 1; i <= length; i++) {
        lua_geti(L, 1, i);
        sum += lua_tointeger(L, -1);
        lua_pop(L, 1);
    }
    lua_pushinteger(L, sum);
    return 1;
}

static int rectangle(lua_State *L) {
    lua_createtable(L, 0, 2);
    lua_pushvalue(L, 1);
    lua_setfield(L, -2, "width");
    lua_pushvalue(L, 2);
    lua_setfield(L, -2, "height");
    return 1;
}

static int area(lua_State *L) {
    lua_getfield(L, 1, "width");
    lua_getfield(L, 1, "height");
    lua_pushinteger(L, lua_tointeger(L, -1) * lua_tointeger(L, -2));
    return 1;
}

static int apply(lua_State *L) {
    lua_call(L, lua_gettop(L) - 1, 1);
    return 1;
}

static int twice(lua_State *L) {
    size_t length;
    const char *text = luaL_checklstring(L, 1, &length);
    luaL_Buffer buffer;
    luaL_buffinit(L, &buffer);
    luaL_addlstring(&buffer, text, length);
    luaL_addlstring(&buffer, text, length);
    luaL_pushresult(&buffer);
    return 1;
}

static int counter(lua_State *L) {
    *(lua_Integer *)lua_newuserdatauv(L, sizeof(lua_Integer), 0) = 0;
    luaL_setmetatable(L, "counter");
    return 1;
}

static int bump(lua_State *L) {
    lua_Integer *count = luaL_checkudata(L, 1, "counter");
    lua_pushinteger(L, *count += luaL_checkinteger(L, 2));
    return 1;
}

static int count(lua_State *L) {
    lua_pushinteger(L, *(lua_Integer *)lua_touserdata(L, 1));
    return 1;
}

int luaopen_c_api(lua_State *L) {
    static const luaL_Reg methods[] = {{"bump", bump}, {NULL, NULL}};
    static const luaL_Reg functions[] = {
        {"add", add},     {"total", total}, {"rectangle", rectangle}, {"area", area},
        {"apply", apply}, {"twice", twice}, {"counter", counter},     {NULL, NULL},
    };
    luaL_newmetatable(L, "counter");
    lua_pushcfunction(L, count);
    lua_setfield(L, -2, "__len");
    lua_pushcfunction(L, bump);
    lua_setfield(L, -2, "__add");
    luaL_newlib(L, methods);
    lua_setfield(L, -2, "__index");
    luaL_newlib(L, functions);
    return 1;
}
