"""Subscribe with paho, parse each message, and write all the readings to one Parquet file."""

import json
import sys

import paho.mqtt.client as mqtt
import pyarrow as pa
import pyarrow.parquet as pq

port, username, password, total, out = sys.argv[1:]
rows, total = [], int(total)


def take(client, _data, message):
    batch = json.loads(message.payload)
    for reading in batch["readings"]:
        reading["device"] = batch["device"]
    rows.extend(batch["readings"])
    if len(rows) == total:
        client.disconnect()


client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
client.username_pw_set(username, password)
client.on_connect = lambda client, *_: client.subscribe("shamba/v1/+/readings", 1)
client.on_message = take
client.connect("127.0.0.1", int(port))
client.loop_forever()
pq.write_table(pa.Table.from_pylist(rows), out)
print("done", flush=True)
