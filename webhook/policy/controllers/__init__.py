"""The holds that keep a controller and its objects together outside a teardown."""
