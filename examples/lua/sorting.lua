-- Lua calls C, which calls Lua, which calls C again.
local function compare(a, b)
  return string.rep(a, 200) < string.rep(b, 200)
end

local function sort_words()
  local words = {}
  for i = 1, 2000 do words[i] = tostring(i * 7919 % 2003) end
  table.sort(words, compare)
end

while os.clock() < 1 do
  sort_words()
end
