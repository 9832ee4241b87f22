-- Keeps the allocator and the collector busy with tables, strings and closures, short-lived beside long-lived.
local function tree(depth)
  if depth == 0 then return {} end
  return { tree(depth - 1), tree(depth - 1) }
end

local function size(node)
  return node[1] and 1 + size(node[1]) + size(node[2]) or 1
end

local function index_log(lines)
  local by_user, bytes = {}, 0
  for i = 1, lines do
    local line = string.format("user%d GET /items/%d?page=%d %d", i * 7919 % 5000, i * 31 % 977, i % 13, i * 17 % 4096)
    local user, path, sent = line:match("^(%w+) %u+ (%S+) (%d+)$")
    local visits = by_user[user] or {}
    by_user[user] = visits
    visits[#visits % 16 + 1] = { path = path:upper(), describe = function() return user .. " " .. path end }
    bytes = bytes + tonumber(sent)
  end
  local descriptions = {}
  for i = 0, 4999 do
    for _, visit in ipairs(by_user["user" .. i]) do descriptions[#descriptions + 1] = visit.describe() end
  end
  return bytes + #table.concat(descriptions, "\n")
end

local kept, nodes = tree(15), 0
for depth = 6, 14, 4 do
  for _ = 1, 1 << (18 - depth) do nodes = nodes + size(tree(depth)) end
end
print(nodes, index_log(120000), size(kept))
