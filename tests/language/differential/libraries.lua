-- Prints what the libraries make of random arguments. `math.random` yields the same numbers in every
-- Lua 5.4, so the seed in `arg[1]` fixes the cases.

math.randomseed(math.tointeger(tonumber(arg[1])))
local random = math.random

local function pick(...) return (select(random(select("#", ...)), ...)) end

local function text(longest, ...)
  local parts = {}
  for i = 1, random(0, longest) do parts[i] = pick(...) end
  return table.concat(parts)
end

local function show(...)
  local values = table.pack(...)
  for i = 1, values.n do values[i] = ("%q"):format(values[i]):gsub("[\n\x80-\xFF]", string.byte) end
  return table.concat(values, " ")
end

local function try(library, name, ...)
  print(name, show(...), show(pcall(library[name], ...)))
end

-- Any magnitude, and values at or near a tie between two decimal roundings.
local function float()
  local tie = (random(0, 2000) + 0.5) / 10 ^ random(0, 8)
  local almost_round = 10 ^ random(-6, 18) * (1 - 2 ^ -random(10, 53))
  local any = string.unpack("d", string.pack("j", random(0) & ~(1 << 52)))
  return pick(1, -1) * pick(tie, almost_round, any, random() * 10 ^ random(-25, 22), random(0, 4096) / 64)
end

local function position() return pick(random(-9, 9), random(-3, 3), random(1, 4), math.mininteger, math.maxinteger, nil) end

for _ = 1, tonumber(arg[2]) do
  local modifiers = text(2, "-", "+", " ", "0", "#") .. pick("", random(30)) .. pick("", "." .. random(0, 30), "." .. random(0, 6))
  try(string, "format", "%" .. modifiers .. pick("f", "f", "g", "g", "G", "e", "E"), float())
  try(math, pick("floor", "ceil", "modf", "abs", "tointeger", "frexp", "deg", "rad", "sqrt", "exp"), float())
  try(math, pick("fmod", "max", "min", "atan", "log"), pick(float(), random(-9, 9)), pick(float(), random(-2, 10)))

  local code = random(0, 1 << random(5, 31))
  local valid = utf8.char(code & 0x7FFFFFFF)
  local subject = text(5, "a", "é", "€", valid, valid, pick("\x80", "\xC0\x80", "\xED\xA0\x80", "\xFE", valid:sub(1, -2)))
  try(utf8, "char", code)
  try(utf8, pick("len", "codepoint"), subject, position(), position(), pick(true, false))
  try(utf8, "offset", subject, position(), position())
  -- Releases of Lua 5.4 disagree on stray continuation bytes here, so there are none.
  local encoded = text(4, "a", "€", valid, pick("\xC0\x80", "\xFE"))
  print(show(encoded, pcall(function()
    local sum = 0
    for at, found in utf8.codes(encoded, pick(true, false)) do sum = sum * 31 + at + found end
    return sum
  end)))

  try(string, pick("sub", "byte"), subject, position(), position())
  try(string, "rep", text(3, "a", "bc"), random(-1, 30), pick("", ",", "-+-", nil))
  try(string, "find", text(40, "a", "a", "b"), text(5, "a", "a", "b"), position(), true)

  local list = {}
  for i = 1, random(0, 30) do list[i] = random(5) * 100 + i end
  table.sort(list, function(a, b) return a // 100 < b // 100 end)
  print(table.concat(list, " "))
end
