-- Runs a long loop around each kind of instruction, on each kind of operand: long_loops.lua HOOK
-- It is for a small native stack, which a handler that calls the next one would overflow.

local ROUNDS = 5000

local statements = {}
local function add(template, ...)
  if ... == nil then
    statements[#statements + 1] = template
    return
  end
  for word in (...):gmatch("%S+") do
    add((template:gsub("@", { ["@"] = word }, 1)), select(2, ...))
  end
end

add("r = @", "n up nil true 1.5 'text' ... {} {n,n} {x=n} {...} function()return(n)end")
add("r = @", "-n -x -object ~n ~whole ~object not(n) #text #list #map #object n~=n n<x")
add("r = @", "text..n text..text object..text n..object..text (n)and(x)or(n) (n)or(x)")
add("r = @ @ @", "n whole object 3", "+ - * / % // ^ & | ~ << >>", "n whole object 2 2.0")
add("if @ @ @ then r = n end", "n x object", "== ~= < <= > >=", "n x 2 2.5 object")
add("if text @ @ then r = n end", "== ~= < <= > >=", "text long 'a'")
add("if @ == @ then r = n end", "list long type", "map long nil")
add("r = @@", "list map child object text", "[1] [n] [x] [text] [long] [list] .key .absent")
add("@@ = @", "list map child object proxy", "[1] [n] [x] [text] [long] [list] .key", "n nil {}")
add("@ = @", "up global", "n 1 {}")
add("r = @", "child:method() text:len() io.stdout:flush() global")
add("@(@)", "none one many tail varargs closing object type select pcall", "1 1,n ...")
add("r, r, r = @(1, n)", "none one many tail varargs closing object rawequal select pcall")
add("for k, v, w in @ do r = k end", "pairs(list) pairs(map) ipairs(list) text:gmatch('e') none")
add("for k, v in @ do r = k end", "pairs(list) pairs(map) ipairs(list) ipairs(child) none")
add("for j = @ do r = j end", "1,2 2,1 2,1,-1 0.5,2")
add("do local @ end", "a,b,c c;r=function()return(c)end")
add("do local c <close> = @ end", "object nil")
add("r = @", "generator() coroutine.resume(coro) pcall(error)")

local SETUP = [[
local up
local function none() end
local function one(a) return a end
local function many(a, b) return a, b, a end
local function tail(a) return one(a) end
local function varargs(...) return ... end
local function closing(a) local function keep() return a end return keep end
local function yields() while true do coroutine.yield() end end
local meta = {}
for event in ("add sub mul div mod idiv pow band bor bxor shl shr unm bnot len concat eq lt le "
  .. "call close index newindex"):gmatch("%%a+") do meta["__" .. event] = one end
return function(rounds, ...)
  local n, x, whole, text, long, r = 3, 1.5, 4.0, "text", ("long"):rep(20)
  local list, map, object = { 1, 2 }, { key = 1, method = none }, setmetatable({}, meta)
  local child, proxy = setmetatable({}, { __index = map }), setmetatable({}, { __newindex = {} })
  local generator, coro = coroutine.wrap(yields), coroutine.create(yields)
  for _ = 1, rounds do %s end
end
]]

local HOOKS = { count = { "", 1 << 30 }, line = { "l" }, call = { "cr" } }
for _, statement in ipairs(statements) do
  local loop = assert(load(SETUP:format(statement), "=" .. statement))()
  if HOOKS[arg[1]] then debug.sethook(type, table.unpack(HOOKS[arg[1]])) end
  loop(ROUNDS, 1, 2)
  debug.sethook()
end
print(#statements .. " loops ran")
