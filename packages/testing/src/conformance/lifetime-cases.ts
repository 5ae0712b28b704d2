import assert from 'node:assert/strict';
import { waitFor } from '../wait-for.js';
import { READ, script, type Case, type Trial } from './trial.js';

/** Opens a subscriber's and a confirmer's connections, and resolves to how to end them. */
async function openOwnConnections(trial: Trial) {
  const { subscriber } = trial.listen();
  const confirmer = trial.confirmer();
  await subscriber.subscribe(trial.key(), true);
  await confirmer.run(script(READ, [trial.key()]), 1, 20_000);
  await waitFor(async () => (await trial.connections(OWN)).length >= 2, {
    message: "the adapter's own connections to log in as the client's user",
  });
  return { subscriber, confirmer };
}

const OWN = / cmd=(wait|s?subscribe) | s?sub=[1-9]/;

function noneLeft(trial: Trial, pattern?: RegExp): Promise<void> {
  const check = async (): Promise<true> => {
    assert.equal((await trial.connections(pattern)).join('\n'), '');
    return true;
  };
  return waitFor(check, { message: 'the connections to end' });
}

export const lifetimeCases: Case[] = [
  {
    name: "close() ends the adapter's connections and leaves the client working",
    async run(trial) {
      const { subscriber, confirmer } = await openOwnConnections(trial);
      subscriber.close();
      confirmer.close();
      await noneLeft(trial, OWN);
      await assert.rejects(subscriber.subscribe(trial.key(), false));
      await assert.rejects(confirmer.run(script(READ, [trial.key()]), 0, 50));
      assert.equal(trial.adapter.isClosed(), false);
      assert.equal(await trial.adapter.run(script(READ, [trial.key()])), 'missing');
    },
  },
  {
    name: "closing the user's client ends every connection, and later calls reject",
    async run(trial) {
      const { confirmer } = await openOwnConnections(trial);
      await trial.closeClient();
      await waitFor(() => trial.adapter.isClosed());
      await noneLeft(trial);
      const call = script(READ, [trial.key()]);
      await assert.rejects(trial.adapter.run(call));
      await assert.rejects(confirmer.run(call, 0, 50));
      await assert.rejects(trial.listen().subscriber.subscribe(trial.key(), false));
    },
  },
];
