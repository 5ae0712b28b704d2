import { adapterConformance, type ConformanceConnect } from '@redlatch/testing';

interface Client {
  title: string;
  topology: Parameters<typeof adapterConformance>[0];
  connect: ConformanceConnect;
}

/** Declares a suite for each client. They run side by side on servers of their own, since they mostly wait for elections. */
export function testConformance(clients: Client[]): void {
  const suites = clients.map((client) => ({ ...client, suite: adapterConformance(client.topology) }));
  afterAll(() => Promise.all(suites.map(({ suite }) => suite.stop())));

  const tests = suites.flatMap(({ title, connect, suite: { cases } }) =>
    cases.map(({ name, run }, index) => ({
      title: `${title}: ${name}`,
      run: () => run(connect),
      progress: index / cases.length,
    })),
  );
  // Interleaved, because jest starts only so many tests at once.
  for (const { title, run } of tests.sort((a, b) => a.progress - b.progress)) test.concurrent(title, run);
}
