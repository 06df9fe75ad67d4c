-- An instruction keeps hints from its last run, and has shortcuts for metamethods. Whatever it saw
-- before, and however a metamethod returns, it gives what the language says.

local function show(value)
  return type(value) == "table" and "object" or tostring(value)
end

-- Each way in which a metamethod can hand back `left right`.
local function plain(left, right) return show(left) .. " " .. show(right) end
local styles = {
  plain,
  function(left, right) return plain(left, right) end,
  function(...) return (plain(...)), "extra" end,
  function(left, right) return string.format("%s %s", show(left), show(right)) end,
  function(left, right) coroutine.yield() return plain(left, right) end,
  setmetatable({}, { __call = function(_, left, right) return plain(left, right) end }),
}

local function finish(body, ...)
  local coroutine_ = coroutine.create(body)
  local ok, result = coroutine.resume(coroutine_, ...)
  while ok and coroutine.status(coroutine_) ~= "dead" do ok, result = coroutine.resume(coroutine_) end
  assert(ok, result)
  return result
end

local operators = {
  add = "+", sub = "-", mul = "*", div = "/", mod = "%", idiv = "//", pow = "^",
  band = "&", bor = "|", bxor = "~", shl = "<<", shr = ">>",
}
for event, operator in pairs(operators) do
  local forms = {}
  for _, constant in ipairs({ "2", "2.5" }) do
    forms[constant .. " object"] = load("local o = ... return " .. constant .. operator .. "o")
    forms["object " .. constant] = load("local o = ... return o" .. operator .. constant)
  end
  for _, style in ipairs(styles) do
    local object = setmetatable({}, { ["__" .. event] = style })
    for expected, form in pairs(forms) do assert(finish(form, object) == expected, event) end
  end
end

-- A comparison jumps by the truth of the first result, and no result is false.
for _, case in ipairs({ { true, 0 }, { true, "", false }, { false, false, true }, { false } }) do
  local function answer() return table.unpack(case, 2) end
  local metatable = { __eq = answer, __lt = answer, __le = answer }
  local a, b = setmetatable({}, metatable), setmetatable({}, metatable)
  for _, result in ipairs({ a == b, not (a ~= b), a < b, a <= b, a > b, a >= b, a < 1, 1 < a }) do
    assert(result == case[1])
  end
end

-- One call site, and one method site, see callees and classes come and go.
local function call(callee, ...) return (callee(...)) end
local function send(object) return object:name() end
for round = 1, 3 do
  assert(call(function(x) return x + round end, 1) == 1 + round)
  assert(call(function(...) return select("#", ...) end, 1, 2) == 2)
  assert(call(math.abs, -round) == round)
  assert(call(setmetatable({}, { __call = function(_, x, y) return y or x end }), round) == round)

  local base = { name = function() return "base" end }
  local class = setmetatable({}, { __index = base })
  local metatable = { __index = class }
  local object = setmetatable({ round = round }, metatable)
  assert(send(object) == "base")
  class.name = function() return "class" end
  assert(send(object) == "class")
  object.name = function() return "own" end
  assert(send(object) == "own")
  object.name = nil
  for i = 1, 8 do metatable["filler" .. i] = i end
  assert(send(object) == "class")
  metatable.__index = function(_, key) return function() return key end end
  assert(send(object) == "name")
  metatable.__index = nil
  assert(not pcall(send, object))
end

-- A constructor's template reserves nodes for later fields, which are still absent until stored.
local function make(metatable)
  local self = setmetatable({ first = 1 }, metatable)
  local keys = 0
  for _ in pairs(self) do keys = keys + 1 end
  self.second = keys
  return self
end
for _ = 1, 4 do
  assert(make({}).second == 1)
  assert(rawget(make({ __newindex = function() end }), "second") == nil)
end
