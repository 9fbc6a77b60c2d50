export { startTestNats, type TestNats } from "./nats.js";
export { startPostgres, type TestPostgres } from "./postgres.js";
export { createTestDatabase } from "./test-database.js";
