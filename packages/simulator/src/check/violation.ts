import type { Finding } from '@redlatch/chaos';

export interface Violation {
  kind: Finding['kind'] | 'starved' | 'orphaned-lock';
  detail: string;
}
