/* lauxlib.h: arguments, types of userdata, buffers, references, chunks and modules. */
#include "exercise.h"

static int check(lua_State *L) {
    static const char *const kinds[] = {"integer", "number", "string", "table", "any", "thing",
                                        "optional", "last", "own", "stack", NULL};
    size_t length;
    switch (luaL_checkoption(L, 1, "any", kinds)) {
    case 0: NUMBER(luaL_checkinteger(L, 2)); break;
    case 1: NUMBER(luaL_checknumber(L, 2)); break;
    case 2: TEXT(luaL_checklstring(L, 2, &length)), NUMBER(length); break;
    case 3: luaL_checktype(L, 2, LUA_TTABLE); break;
    case 4: luaL_checkany(L, 2); break;
    case 5: NUMBER(!!luaL_testudata(L, 2, "thing")), luaL_checkudata(L, 2, "thing"); break;
    case 6:
        TEXT(luaL_optlstring(L, 2, "default", &length)), NUMBER(length);
        NUMBER(luaL_optnumber(L, 2, 0.5)), NUMBER(luaL_optinteger(L, 2, -1));
        break;
    case 7: luaL_checkinteger(L, -1); break;
    case 8: return lua_toboolean(L, 2) ? luaL_typeerror(L, 2, "mine") : luaL_argerror(L, 2, "no");
    case 9: luaL_checkstack(L, 2000000, lua_isstring(L, 2) ? "reason" : NULL); break;
    }
    return 0;
}

static int thing(lua_State *L) {
    NUMBER(luaL_newmetatable(L, "thing"));
    lua_newuserdatauv(L, 1, 0);
    luaL_setmetatable(L, "thing");
    return 2;
}

static int metamethods(lua_State *L) {
    size_t length;
    NUMBER(luaL_getmetafield(L, 1, "__name"));
    NUMBER(luaL_callmeta(L, 1, "__tostring"));
    TEXT(luaL_tolstring(L, 1, &length));
    NUMBER(length);
    show_stack(L, "metamethods");
    return 0;
}

static int build(lua_State *L) {
    luaL_Buffer buffer;
    int rounds = luaL_checkinteger(L, 1);
    luaL_buffinit(L, &buffer);
    for (int i = 0; i < rounds; i++) {
        luaL_addchar(&buffer, '<');
        luaL_addstring(&buffer, "text");
        luaL_addlstring(&buffer, "a\0b", 3);
        lua_pushinteger(L, i);
        luaL_addvalue(&buffer);
        memcpy(luaL_prepbuffsize(&buffer, 40), "prepared", 8);
        luaL_addsize(&buffer, 8);
        luaL_buffsub(&buffer, 1);
        luaL_addgsub(&buffer, "a.b..c", ".", "->");
        if (i % 100 == 0) lua_gc(L, LUA_GCCOLLECT);
    }
    luaL_pushresult(&buffer);
    memset(luaL_buffinitsize(L, &buffer, rounds * 9), '=', rounds);
    luaL_pushresultsize(&buffer, rounds);
    TEXT(luaL_gsub(L, "one, two, ", ", ", ""));
    return lua_gettop(L);
}

static int overflow(lua_State *L) {
    luaL_Buffer buffer;
    luaL_buffinit(L, &buffer);
    luaL_addchar(&buffer, 'x');
    return !luaL_prepbuffsize(&buffer, (size_t)-1);
}

static int references(lua_State *L) {
    int held[8];
    lua_newtable(L);
    NUMBER((lua_pushnil(L), luaL_ref(L, 1)));
    for (int i = 0; i < 8; i++) held[i] = LUA_NOREF;
    for (int step = 0; step < 100; step++) {
        int i = step * step % 7, table = i % 2 ? 1 : LUA_REGISTRYINDEX;
        if (step % 3 == 0) luaL_unref(L, table, held[i]), held[i] = LUA_NOREF;
        if (held[i] == LUA_NOREF) lua_pushinteger(L, step), held[i] = luaL_ref(L, table);
        lua_rawgeti(L, table, held[i]);
        printf("%lld ", lua_tointeger(L, -1));
        lua_pop(L, 1);
    }
    NUMBER(lua_rawgeti(L, LUA_REGISTRYINDEX, LUA_RIDX_MAINTHREAD));
    NUMBER(lua_rawgeti(L, LUA_REGISTRYINDEX, LUA_RIDX_GLOBALS));
    return 0;
}

static const char *read_byte(lua_State *L, void *data, size_t *size) {
    const char **rest = data;
    if (**rest == '!') luaL_error(L, "reader gave up");
    *size = **rest != 0;
    return (*rest)++;
}

static int write_piece(lua_State *L, const void *piece, size_t size, void *file) {
    (void)L;
    return file ? fwrite(piece, 1, size, file) != size : 9;
}

static int chunks(lua_State *L) {
    const char *good = "return 6 * 7", *bad = "return +", *failing = "return !";
    NUMBER(lua_load(L, read_byte, &bad, NULL, NULL));
    NUMBER(lua_load(L, read_byte, &failing, "=failing", "t"));
    NUMBER(luaL_loadstring(L, "x ="));
    NUMBER(luaL_loadbufferx(L, "return", 6, "=text", "b"));
    NUMBER(luaL_loadfilex(L, "absent.lua", NULL));
    NUMBER(lua_load(L, read_byte, &good, "=good", NULL));
    NUMBER(lua_dump(L, write_piece, NULL, 0));
    FILE *file = fopen("dumped", "wb");
    NUMBER(lua_dump(L, write_piece, file, 1));
    fclose(file);
    NUMBER(luaL_loadfilex(L, "dumped", "t"));
    NUMBER(luaL_dofile(L, "dumped"));
    NUMBER((lua_pushcfunction(L, chunks), lua_dump(L, write_piece, NULL, 0)));
    show_stack(L, "chunks");
    return 0;
}

static int results(lua_State *L) {
    NUMBER(luaL_fileresult(L, 1, "unused"));
    NUMBER((errno = ENOENT, luaL_fileresult(L, 0, "name")));
    NUMBER((errno = EACCES, luaL_fileresult(L, 0, NULL)));
    NUMBER((errno = 0, luaL_execresult(L, 0)));
    NUMBER((errno = 0, luaL_execresult(L, 3 << 8)));
    NUMBER((errno = 0, luaL_execresult(L, 9)));
    luaL_checkstack(L, 10, NULL);
    NUMBER((errno = ECHILD, luaL_execresult(L, -1)));
    STEP((luaL_where(L, 0), luaL_where(L, 1), luaL_where(L, 50)));
    return 0;
}

static int upvalues(lua_State *L) {
    lua_pushvalue(L, lua_upvalueindex(1));
    lua_pushvalue(L, lua_upvalueindex(2));
    return 2;
}

static int open_inner(lua_State *L) {
    static const luaL_Reg members[] = {{"first", upvalues}, {"second", upvalues}, {NULL, NULL}};
    show_stack(L, "opening");
    lua_newtable(L);
    lua_pushstring(L, "up");
    lua_pushinteger(L, 2);
    STEP(luaL_setfuncs(L, members, 2));
    return 1;
}

static int modules(lua_State *L) {
    STEP(luaL_requiref(L, "inner", open_inner, 0));
    STEP(luaL_requiref(L, "inner", open_inner, 1));
    NUMBER(luaL_getsubtable(L, -1, "part"));
    NUMBER(luaL_getsubtable(L, -2, "part"));
    NUMBER(lua_rawequal(L, -1, -2));
    luaL_checkversion_(L, 503, LUAL_NUMSIZES);
    return 0;
}

static int close_stream(lua_State *L) {
    luaL_Stream *stream = luaL_checkudata(L, 1, LUA_FILEHANDLE);
    printf("closing a stream\n");
    return luaL_fileresult(L, fclose(stream->f) == 0, NULL);
}

static int stream(lua_State *L) {
    luaL_Stream *made = lua_newuserdatauv(L, sizeof *made, 0);
    *made = (luaL_Stream){tmpfile(), close_stream};
    luaL_setmetatable(L, LUA_FILEHANDLE);
    return 1;
}

static int write_and_close(lua_State *L) {
    luaL_Stream *given = luaL_checkudata(L, 1, LUA_FILEHANDLE);
    lua_CFunction close = given->closef;
    fputs("written by C\n", given->f);
    given->closef = NULL;
    return close(L);
}

const luaL_Reg auxiliary_tests[] = {
    {"check", check}, {"thing", thing}, {"metamethods", metamethods}, {"build", build},
    {"overflow", overflow}, {"references", references}, {"chunks", chunks}, {"results", results},
    {"modules", modules}, {"stream", stream}, {"write_and_close", write_and_close}, {NULL, NULL},
};
