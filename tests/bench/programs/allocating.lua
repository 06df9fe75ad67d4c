-- Does little but allocate. Arguments: a workload, how many times, and optionally "stop" for no
-- collector. Prints its CPU time.
local work = {}

function work.tables(count)
  for i = 1, count do local _ = { i, i } end
end

function work.closures(count)
  for i = 1, count do local _ = function() return i end end
end

function work.strings(count)
  local prefix = ("x"):rep(50)
  for i = 1, count do local _ = prefix .. i end
end

-- The constructor cannot know the keys, so each table grows both its parts.
function work.growth(count)
  local keys = { "a", "b", "c" }
  for i = 1, count // 4 do
    local grown = {}
    for j = 1, 3 do grown[j], grown[keys[j]] = i, i end
  end
end

-- Some of it lives for a while, as in a real program.
function work.trees(count)
  local function tree(depth) return depth == 0 and {} or { tree(depth - 1), tree(depth - 1) } end
  local kept = {}
  for i = 1, count // 2047 do kept[i % 32 + 1] = tree(10) end
end

if arg[3] then collectgarbage(arg[3]) end
local start = os.clock()
work[arg[1]](math.tointeger(arg[2]))
print(os.clock() - start)
