import { DRIVERS, Scope, sharedServers, type Driver } from '../support/index.js';

/** Declares a test that runs with no other beside it, since it counts commands or must hit a short window. */
export function alone(
  title: string,
  body: (scope: Scope) => Promise<unknown>,
  { servers = 1, drivers = DRIVERS as readonly Driver[] } = {},
): void {
  test.each(drivers)(`${title} (%s)`, async (driver) => {
    const scope = new Scope(driver, await sharedServers(servers));
    await scope.run(() => body(scope));
  });
}
