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

-- Fields that are seldom stored take no room, and can still be stored.
local constructors = {
  function(options)
    local self = { id = 1 }
    if options.a then self.a = options.a end
    if options.b then self.b = options.b end
    if options.c then self.c = options.c end
    return self
  end,
  function(options)
    local self = { id = 1 }
    self.a, self.b, self.c = options.a, options.b, options.c
    return self
  end,
}
local function kilobytes(constructor)
  local objects, options = {}, {}
  collectgarbage()
  local before = collectgarbage "count"
  for i = 1, 300 do objects[i] = constructor(options) end
  collectgarbage()
  return collectgarbage "count" - before
end
for _, constructor in ipairs(constructors) do
  assert(kilobytes(constructor) < 1.25 * kilobytes(function() return { id = 1 } end))
  assert(constructor { a = 1, b = 2, c = 3 }.c == 3)
end

-- A constant on the left, or numbers of two kinds, give what variables give.
for _, operator in pairs(operators) do
  local plain_form = load("local a, b = ... return a " .. operator .. " b")
  for _, constant in ipairs { "128", "-3", "2.0", "-7.5" } do
    local form = load("local b = ... return (" .. constant .. ") " .. operator .. " b")
    for _, right in ipairs { 0, 3, -2, 64, 2.0, 0.5, math.mininteger, math.huge } do
      local ok, result = pcall(form, right)
      local is_valid, expected = pcall(plain_form, tonumber(constant), right)
      assert(ok == is_valid and (not ok or ("%q"):format(result) == ("%q"):format(expected)))
    end
  end
end

-- A table as __newindex takes the store, and may pass it on.
local last = {}
local middle = setmetatable({ own = 0 }, { __newindex = last })
local first, direct = setmetatable({}, { __newindex = middle }), setmetatable({}, { __newindex = last })
for i = 1, 3 do
  first.own, first.passed, direct[i], direct.name = i, i, i, i
  assert(middle.own == i and last.passed == i and last[i] == i and last.name == i)
  assert(not pcall(function() direct[0 / 0] = i end) and not next(first) and not next(direct))
end
