CREATE TABLE customers (id bigint PRIMARY KEY, name text NOT NULL, country text NOT NULL);
CREATE TABLE orders (id bigint PRIMARY KEY, customer_id bigint NOT NULL, total numeric(12, 2) NOT NULL CHECK (total >= 0 AND total <> 'NaN'));

INSERT INTO customers
SELECT i, 'Customer ' || i, (ARRAY['BR', 'DE', 'IN', 'JP'])[1 + i % 4] FROM generate_series(1, 100) i;
INSERT INTO orders
SELECT i, 1 + i % 100, i % 997 / 10.0 FROM generate_series(1, 2000) i;
