-- A copy has the values, cycles, sharing and metatables of the original, and no tie to it.
local check, process = require "check", require "process"

local echo = process.spawn(function()
  while true do
    local value, sender = process.receive()
    process.send(sender, value)
  end
end)
local function copy(value)
  process.send(echo, value)
  return (process.receive())
end

for _, value in ipairs {
  true, false, 0, math.mininteger, 1.0, -0.0, 0 / 0, math.huge, "", "a\0b", ("x"):rep(40),
  ("x"):rep(41), ("long"):rep(1e4), print, string.rep, _G, string, process, check, io.stdout,
} do
  check.equal(copy(value), value)
  check.equal(copy({ value })[1], value)
end

local shared = { "shared" }
local original = { shared, nil, shared, [shared] = shared, [2.5] = "float", [true] = "truth" }
original.self = original
local twin = copy(original)
assert(twin ~= original and twin[1] ~= shared and twin.self == twin)
assert(twin[1] == twin[3] and twin[twin[1]] == twin[1])
check.values(twin[1][1], twin[2], twin[2.5], twin[true])("shared", nil, "float", "truth")

local Account = { __metatable = "hidden" }
Account.__index = Account
function Account:double() return self.balance * 2 end
local accounts = copy { setmetatable({ balance = 4 }, Account), setmetatable({}, Account) }
check.values(accounts[1]:double(), getmetatable(accounts[1]))(8, "hidden")
assert(debug.getmetatable(accounts[1]) == debug.getmetatable(accounts[2]))

-- Packing is raw: it runs no metamethod.
local function refuse() error("a metamethod ran") end
check.equal(rawlen(copy(setmetatable({ 1 }, { __pairs = refuse, __len = refuse }))), 1)

local count = 10
local counter = copy { function() count = count + 1 end, function() return count end }
counter[1]()
check.values(counter[2](), count)(11, 10)

local function factorial(n) return n == 0 and 1 or n * factorial(n - 1) end
check.values(process.join(process.spawn(factorial, 10)))(true, 3628800)
check.values(process.join(process.spawn(function(...) return select("#", ...), ... end, nil, 2, nil)))(
  true, 3, nil, 2, nil)
check.values(process.join(process.spawn(math.max, 1, 3)))(true, 3)

-- Globals are each process's own.
only_here = true
check.values(process.join(process.spawn(function()
  only_there = true
  return only_here, ("x"):rep(2)
end)))(true, nil, "xx")
check.equal(only_there, nil)

-- A copy of an object with a finalizer has one too.
finalized = 0
process.send(1, setmetatable({}, { __gc = function() finalized = finalized + 1 end }))
process.receive()
collectgarbage()
check.equal(finalized, 2)

-- A long string is found as a key of the copy, though nothing has hashed it there.
local long_key = ("key"):rep(20)
process.send(echo, { [long_key] = true })
assert(process.receive()[long_key])
