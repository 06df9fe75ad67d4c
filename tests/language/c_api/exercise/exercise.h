/* A module that uses every function of the C API, and prints what it sees. */
#include <errno.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <lauxlib.h>
#include <lua.h>
#include <lualib.h>

/* Each prints an expression with its value. */
#define NUMBER(expression) show_number(#expression, (expression))
#define TEXT(expression) show_text(#expression, (expression))

/* Runs a statement, and prints it with the stack that it leaves. */
#define STEP(statement) (statement, show_stack(L, #statement))

void show_number(const char *label, long double number);
void show_text(const char *label, const char *text);
void show_stack(lua_State *L, const char *label);

/* Pushes the values of a Lua expression. */
void evaluate(lua_State *L, const char *expression);

extern const luaL_Reg value_tests[], call_tests[], auxiliary_tests[], debug_tests[], state_tests[];
