// Shows a user ads up to a daily cap, through a client generated for connect-es.

import { Code, ConnectError, createClient } from "@connectrpc/connect";
import { createConnectTransport } from "@connectrpc/connect-node";
import { CounterService } from "./gen/counterd/v1/counter_pb.js";
import { TableService } from "./gen/counterd/v1/table_pb.js";

const transport = createConnectTransport({ baseUrl: process.env.COUNTERD_SERVER ?? "http://127.0.0.1:7070", httpVersion: "1.1" });
const counters = createClient(CounterService, transport);
const tables = createClient(TableService, transport);
const options = { headers: { Authorization: `Bearer ${process.env.COUNTERD_TOKEN ?? ""}` } };

/** Takes one of a row's three ads, if any is left. */
async function reserve(row: string): Promise<boolean> {
  const request = { table: "caps", row, columns: { "daily:shown": 1n }, limits: { "daily:shown": { max: 3n } } };
  try {
    await counters.increment(request, options);
    return true;
  } catch (error) {
    if (ConnectError.from(error).code === Code.FailedPrecondition) return false;
    throw error;
  }
}

const today = new Date().toISOString().slice(0, 10);
const row = `${today}/c13/u7`;
while (await reserve(row)) {
  await counters.track({ stream: "ads", events: [JSON.stringify({ campaign: "c13", cost: 0.1 })] }, options);
}

const shown = await counters.getCounter({ table: "caps", row, column: "daily:shown" }, options);
console.log(`capped at ${shown.value}`);

const totals = await counters.query({ rollup: "campaigns", groupBy: ["campaign"] }, options);
for (const { group, values } of totals.rows) console.log(`${group.campaign} spent ${values.spend}`);

for await (const message of tables.scan({ table: "caps", prefixes: [`${today}/`] }, options)) {
  for (const found of message.rows) console.log(`${found.row} ${found.cells[0].value.value}`);
}
