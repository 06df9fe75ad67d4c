local check = require "check"

local co = coroutine.create(load([[
local t = {}
function t.field() error("oops") end
function t:method() t.field() end
local function replaced() return t:method() end
function global() replaced() end
local function inner() global() end
inner()
]], "=source"))
local _, message = coroutine.resume(co)
check.equal(debug.traceback(co, message), table.concat({
  "source:2: oops\nstack traceback:",
  "[C]: in function 'error'",
  "source:2: in field 'field'",
  "source:3: in function <source:3>",
  "(...tail calls...)",
  "source:5: in function 'global'",
  "source:6: in local 'inner'",
  "source:7: in main chunk",
}, "\n\t"))
check.equal(debug.traceback(co, nil, 5), "stack traceback:\n\tsource:7: in main chunk")
check.equal(debug.traceback(check), check)

local function descend(depth)
  if depth == 0 then return (debug.traceback()) end
  return (descend(depth - 1))
end
local deep = coroutine.wrap(descend)(50)
check.contains(deep, "\n\t...\t(skipping ")
check.equal(select(2, deep:gsub("\n", "")), 22)
