// Package crash holds the test that kills a real process which runs a topology.
package crash
