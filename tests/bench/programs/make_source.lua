-- Writes Lua source of one shape and size: make_source.lua SHAPE BYTES FILE

local shapes = {
  -- An ordinary module. Blocks of 100 keep each function within Lua's limit on nested functions.
  functions = { "local M = {}\n", "return M\n", function(n)
    return ("function M.group%d()\n%s end\n"):format(n, ([[
      function M.step(list, limit)
        local total = 0
        for index, item in ipairs(list) do
          if item.weight > limit then total = total + index * 2 else M.skip(item, "light") end
        end
        return total
      end
    ]]):rep(100))
  end },
  -- One constructor with ever more distinct constants.
  data = { "return {\n", "}\n", function(n)
    return ("{ id = %d, name = 'item %d', weight = %d.5, tags = { 'a', 'b' } },\n"):format(n * 977, n, n)
  end },
  -- One long function.
  statements = { "local a, t = 0, {}\n", "return a\n", function(n)
    return ("a = a + %d; if a > %d then t.key%d = a else a = a // 2 end\n"):format(n, n * 3, n)
  end },
  -- One `if` whose branches all jump to the same end.
  branches = { "local a = ...\nif a == 0 then a = 1\n", "end\n", function(n)
    return ("elseif a == %d then a = a * %d\n"):format(n, n)
  end },
  labels = { "local a = ...\n", "return a\n", function(n)
    return ("do if a == %d then goto skip%d end a = a + 1 ::skip%d:: end\n"):format(n, n, n)
  end },
}

local head, tail, piece = table.unpack(shapes[arg[1]])
local file = assert(io.open(arg[3], "w"))
local limit, written, n = tonumber(arg[2]), 0, 0
file:write(head)
while written < limit do
  n = n + 1
  local text = piece(n)
  file:write(text)
  written = written + #text
end
assert(file:write(tail):close())
