-- A shop's database: bulk loads, indexes, joins, sorting, windows, updates and deletes.
CREATE TABLE customers (id INTEGER PRIMARY KEY, name TEXT, city TEXT);
CREATE TABLE orders (id INTEGER PRIMARY KEY, customer INTEGER, day TEXT, cents INTEGER, note TEXT);

WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 20000)
INSERT INTO customers SELECT i, printf('customer %x', i * 2654435761 % 1000003), 'city ' || (i * 37 % 200) FROM n;

WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 150000)
INSERT INTO orders
SELECT i, i * 7919 % 20000 + 1, date('2020-01-01', '+' || (i * 13 % 1400) || ' days'), i * 104729 % 50000,
       printf('%d of item %x, by %s', i % 9 + 1, i * 40503 % 65536, iif(i % 3, 'post', 'courier'))
FROM n;

CREATE INDEX orders_by_customer ON orders (customer, day);
CREATE INDEX customers_by_city ON customers (city);

SELECT city, count(*), sum(cents) FROM customers JOIN orders ON customer = customers.id
GROUP BY city ORDER BY 3 DESC, 1 LIMIT 5;
SELECT substr(day, 1, 7), count(DISTINCT customer) FROM orders GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 5;
SELECT count(*) FROM orders WHERE note LIKE '%item a%courier';
SELECT max(total) FROM (SELECT sum(cents) OVER (PARTITION BY customer ORDER BY day) AS total FROM orders);

UPDATE orders SET cents = cents * 9 / 10, note = note || ' (discounted)' WHERE id % 4 = 0;
DELETE FROM orders WHERE day < '2020-07-01';
SELECT count(*), sum(cents), sum(length(note)) FROM orders;
