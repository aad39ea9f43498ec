-- Commands that read many bodies at once, whose size is not known beforehand.
--- include shard, settings, budget

-- How many one command may read: together no more than the largest body that any queue can have.
local function page_size()
  local largest = math.max(settings.max_body, tonumber(call('HGET', META, 'largest_body')) or 0)
  return math.max(math.min(math.floor(4 * MAX_BYTES / largest), 16), 1)
end

-- Visits the fields of a page that sort after a name. If that goes over budget, it stops early and returns
-- the last. A small hash is all one page, whatever size was asked for.
local function visit_page(items, after, visit)
  local fields, values = {}, {}
  for i = 1, #items, 2 do
    count_read(items[i + 1])
    if items[i] ~= '' and (after == '' or items[i] > after) then fields[#fields + 1], values[items[i]] = items[i], items[i + 1] end
  end
  table.sort(fields)
  local read_with_page = bytes_read
  for i, field in ipairs(fields) do
    visit(field, values[field])
    if bytes_read - read_with_page >= MAX_BYTES and i < #fields then return field end
  end
end

-- Visits about `most` fields of a hash or members of a sorted set, with their values. Returns the next
-- cursor, or nil at the end. Within a page that is "<its start>.<its end> <the last field visited>".
local function scan(command, key, cursor, most, visit)
  local size = page_size()
  for _ = 1, math.ceil(most / size) do
    local start, known_end, after = cursor:match('^(%d+)%.(%d+) (.*)$')
    local page = call(command, key, start or cursor, 'COUNT', size)
    local stopped_at = visit_page(page[2], page[1] == known_end and after or '', visit)
    if stopped_at then return (start or cursor) .. '.' .. page[1] .. ' ' .. stopped_at end
    cursor = page[1]
    if cursor == '0' then return nil end
    if over_budget() then break end
  end
  return cursor
end
