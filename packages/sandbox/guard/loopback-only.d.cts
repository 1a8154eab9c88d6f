/** True for `localhost`, 127.0.0.0/8 in plain or IPv4-mapped form, and `::1`. */
export function isLoopback(host: string): boolean;
export function isOwnResolver(server: string): boolean;
export function confine(modules: { net: object; dgram: object; dns: object }, report: (error: Error) => void): void;
