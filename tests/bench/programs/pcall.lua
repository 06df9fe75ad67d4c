-- Protected calls that succeed, raise a table, raise a message, and hit a runtime error.

local failure = { code = 3 }
local function succeed(a, b) return a + b end
local function raise() error(failure) end
local function complain() error("bad input") end
local function crash(record) return record.missing.field end
local function nested(depth)
  if depth == 0 then raise() end
  return nested(depth - 1) + 1
end
local function handler(problem) return problem.code end

local sum = 0
for i = 1, 250000 do
  for j = 1, 8 do
    local _, value = pcall(succeed, i, j)
    sum = sum + value % 3
  end
  sum = sum + select(2, pcall(raise)).code + select(2, xpcall(nested, handler, 4))
  if not pcall(complain) then sum = sum + 1 end
  if not pcall(crash, failure) then sum = sum + 1 end
end
print(sum)
