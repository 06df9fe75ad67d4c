local c = require "exercise"

for seed = 1, 20 do print(select("#", c.shuffle(seed))) end
print(select(-1, c.big_stack()))

c.inspect()
local samples = table.pack(nil, false, true, 3, 3.0, 3.5, 2 ^ 63, "7", " 0x1p4 ", "x", ("long"):rep(20),
  { 1, 2 }, print, c.inspect, string.gmatch("", ""), load "", coroutine.create(print))
for i = 1, samples.n do c.inspect(samples[i]) end

c.pushes()
print((pcall(c.bad_format)))

local events = { __len = function() return "3" end }
for name in ("add sub mul mod pow div idiv band bor bxor shl shr unm bnot concat eq lt le"):gmatch "%a+" do
  events["__" .. name] = function() collectgarbage() return name end
end
local object, other = setmetatable({}, events), setmetatable({}, events)
for op = 0, 13 do
  for _, pair in ipairs { { 7, 2 }, { 7.5, -2 }, { "8", 3 }, { 1, object }, { 1, 0 }, { 1, true } } do
    print(op, pcall(c.arithmetic, op, pair[1], pair[2]))
  end
end
for op = 0, 2 do
  for _, pair in ipairs { { 1, 1.0 }, { 1, 2 }, { "b", "a" }, { object, other }, { 1, "1" }, { 1 } } do
    print(op, pcall(c.compare, op, table.unpack(pair)))
  end
end
print(c.concat(), c.concat(1), c.concat("a", 1, 2.5), c.concat("a", "b", object, "c"), pcall(c.concat, "a", {}))
print(c.length "four")
print(c.length(object))
print(pcall(c.length, 1))
print(pcall(c.length, setmetatable({}, { __len = function() return "many" end })))

print(select("#", c.fields {}), from_c)
local backing = {}
local proxy = setmetatable({}, {
  __index = function(_, key) collectgarbage() return backing[key] end,
  __newindex = function(_, key, value) collectgarbage() backing[key] = value end,
})
print(select("#", c.fields(proxy)), next(proxy), backing.a)
print(pcall(c.fields, 1))
print(pcall(c.raw_fields, proxy))
print(pcall(c.user_values))

local append = c.appender("a", 5)
for i = 1, 3 do
  print(append(i))
  collectgarbage()
end
print(c.by_address(string.rep, "ab", 3))
print(c.by_address(c.concat, "ab", 3))
print(c.placeholder)
print "done"
