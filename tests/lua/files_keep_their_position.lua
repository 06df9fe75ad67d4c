-- Seeded runs of reads, writes and seeks agree with a string that stands for the file.
local check = require "check"
math.randomseed(54)

local function text(length)
  return ("x"):rep(length):gsub(".", function() return math.random(12) == 1 and "\n" or string.char(math.random(0, 255)) end, 40)
end

for _, buffering in ipairs { "full", "line", "no" } do
  local file <close> = assert(io.tmpfile())
  file:setvbuf(buffering)
  local model, position = "", 0
  local function expect(format, result, consumed)
    check.values(file:read(format))(result)
    position = position + consumed
  end
  for _ = 1, 40 do
    position = math.random(0, #model)
    check.equal(file:seek("set", position), position)
    for _ = 1, math.random(0, 3) do
      local piece, number = text(math.random(4) == 1 and math.random(9000) or math.random(0, 30)), math.random(-99, 99)
      check.equal(file:write(piece, number), file)
      piece = piece .. number
      model = model:sub(1, position) .. piece .. model:sub(position + #piece + 1)
      position = position + #piece
    end
    check.equal(file:seek(), position)
    position = file:seek("cur", -math.random(0, position))
    for _ = 1, math.random(0, 8) do
      local rest, choice = model:sub(position + 1), math.random(10)
      local line, count = rest:match "^[^\n]*\n?", math.random(0, 1) * math.random(5000)
      if choice == 1 then expect("a", rest, #rest)
      elseif choice < 5 then expect("L", rest ~= "" and line or nil, #line)
      elseif choice < 8 then expect("l", rest ~= "" and line:gsub("\n", "") or nil, #line)
      else expect(count, rest ~= "" and rest:sub(1, count) or nil, math.min(count, #rest))
      end
    end
    check.equal(file:seek(), position)
  end
end
