export function infoField(info: unknown, field: string): string {
  const value = new RegExp(`^${field}:(.*?)\\r?$`, 'm').exec(String(info))?.[1];
  if (value === undefined) throw new Error(`INFO has no ${field}`);
  return value;
}

export function redisCpuMicros(info: unknown): number {
  return (Number(infoField(info, 'used_cpu_user')) + Number(infoField(info, 'used_cpu_sys'))) * 1e6;
}

export function commandCount(info: unknown): number {
  return Number(infoField(info, 'total_commands_processed'));
}
