-- Keeps the interpreter busy with calls, arithmetic and table reads, and allocates little.
local seed = 42
local function random(limit)
  seed = (seed * 1103515245 + 12345) % 2147483648
  return seed // 256 % limit + 1
end

local function queens(size)
  local columns, rising, falling = {}, {}, {}
  local function place(row)
    if row > size then return 1 end
    local found = 0
    for column = 1, size do
      local up, down = row + column, row - column + size
      if not (columns[column] or rising[up] or falling[down]) then
        columns[column], rising[up], falling[down] = true, true, true
        found = found + place(row + 1)
        columns[column], rising[up], falling[down] = false, false, false
      end
    end
    return found
  end
  return place(1)
end

local function edit_distance(length)
  local a, b, row = {}, {}, {}
  for i = 1, length do a[i], b[i] = random(4), random(4) end
  for j = 0, length do row[j] = j end
  for i = 1, length do
    local diagonal = row[0]
    row[0] = i
    for j = 1, length do
      local best = math.min(row[j] + 1, row[j - 1] + 1, diagonal + (a[i] == b[j] and 0 or 1))
      diagonal, row[j] = row[j], best
    end
  end
  return row[length]
end

local function springs(count, steps)
  local masses = {}
  for i = 1, count do masses[i] = { x = i + random(100) / 400, speed = 0.0 } end
  for _ = 1, steps do
    for i = 2, count - 1 do
      local mass = masses[i]
      mass.speed = mass.speed * 0.999 + (masses[i - 1].x + masses[i + 1].x - 2 * mass.x) * 0.05
    end
    for _, mass in ipairs(masses) do mass.x = mass.x + mass.speed end
  end
  return string.format("%.6f", masses[count // 2].x)
end

local function median(count)
  local values = {}
  for i = 1, count do values[i] = random(1000000) end
  table.sort(values, function(left, right) return left > right end)
  return values[count // 2]
end

print(queens(10), edit_distance(1800), springs(1000, 2500), median(200000))
