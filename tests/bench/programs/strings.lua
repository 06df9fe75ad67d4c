-- Concatenation, formatting, slicing, bytes, case, comparison and conversion to and from numbers.

local sum = 0
for round = 1, 120 do
  local lines = {}
  for i = 1, 1000 do
    local key = "item" .. i .. ":" .. round
    lines[i] = string.format("%-14s %5d %8.2f %s", key, i, i / 8, key:upper())
  end
  local text = table.concat(lines, "\n")
  for i = 1, #text, 7 do sum = (sum * 31 + text:byte(i)) % 1000003 end
  for i = 2, #lines do
    local line = lines[i]
    if line < lines[i - 1] then sum = sum + 1 end
    sum = sum + tonumber(line:sub(16, 20)) + #tostring(i) + #line:reverse():lower()
    sum = sum + #(string.rep("-", i % 40) .. string.char(65 + i % 26, 97 + i % 26))
  end
  local grown = ""
  for i = 1, 500 do grown = grown .. lines[i]:sub(1, 10) end
  sum = sum + #grown
end
print(sum)
