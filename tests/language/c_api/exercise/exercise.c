#include "exercise.h"

void show_number(const char *label, long double number) { printf("%s = %.19Lg\n", label, number); }

void show_text(const char *label, const char *text) {
    printf("%s = %s\n", label, text ? text : "NULL");
}

void show_stack(lua_State *L, const char *label) {
    printf("%s:", label);
    for (int i = 1; i <= lua_gettop(L); i++) {
        if (lua_type(L, i) == LUA_TSTRING) {
            printf(" '%s'", lua_tostring(L, i));
        } else if (lua_isinteger(L, i)) {
            printf(" %lld", lua_tointeger(L, i));
        } else if (lua_isnumber(L, i)) {
            printf(" %.3f", lua_tonumber(L, i));
        } else if (lua_isboolean(L, i)) {
            printf(lua_toboolean(L, i) ? " true" : " false");
        } else {
            printf(" %s", luaL_typename(L, i));
        }
    }
    printf("\n");
}

void evaluate(lua_State *L, const char *expression) {
    char source[500];
    int length = snprintf(source, sizeof source, "return %s", expression);
    if (luaL_loadbuffer(L, source, length, "=expression") != LUA_OK) {
        lua_error(L);
    }
    lua_call(L, 0, LUA_MULTRET);
}

int luaopen_exercise(lua_State *L) {
    const luaL_Reg *groups[] = {value_tests, call_tests, auxiliary_tests, debug_tests, state_tests};
    luaL_checkversion(L);
    lua_newtable(L);
    for (size_t i = 0; i < sizeof groups / sizeof *groups; i++) {
        luaL_setfuncs(L, groups[i], 0);
    }
    return 1;
}
