(** The values of components, and what each operator of an expression does to them. Where the
    Python evaluator stops with an error, such as a division by zero, the result here is [Fault]. *)

From Coq Require String.
From Coq Require Import Qround.
From AbselVerify Require Export Sorting.
Export String.StringSyntax.

Inductive value := Number (q : Qc) | Word (w : String.string) | Nil | Cons (v rest : value) | Fault.

Definition rank v : N :=
  match v with Number _ => 0 | Word _ => 1 | Nil => 2 | Cons _ _ => 3 | Fault => 4 end%N.

Fixpoint compare_values (u v : value) : comparison :=
  match u, v with
  | Number p, Number q => Qccompare p q
  | Word s, Word t => String.compare s t
  | Cons u us, Cons v vs => compare_values u v or_else compare_values us vs
  | _, _ => N.compare (rank u) (rank v)
  end.

#[export, refine] Instance value_key : Key value := { compare := compare_values }.
Proof.
  induction x as [p|s| |u IHu us IHus|]; intros [q|t| |v vs|]; cbn; try easy.
  - rewrite <- Qceq_alt. intuition congruence.
  - split; [now intros ->%String.compare_eq_iff | intros [= <-]].
    pose proof (String.compare_antisym s s). now destruct (String.compare s s).
  - rewrite both_eq, IHu, IHus. intuition congruence.
Defined.

Definition int (n : Z) := Number (frac n 1).
Definition ratio (n : Z) (d : positive) := Number (frac n d).
Definition list_of := fold_right Cons Nil.
Definition truth (b : bool) := Number (ind b).

Fixpoint items v := match v with Cons u rest => u :: items rest | _ => [] end.
Definition number v := match v with Number q => q | _ => 0 end.
Definition is_number v := match v with Number _ => true | _ => false end.
Definition is_zero (q : Qc) := match Qnum q with Z0 => true | _ => false end.
Definition holds v := negb (is_zero (number v)).

Definition whole v : option Z :=
  match v with Number q => match Qden q with xH => Some (Qnum q) | _ => None end | _ => None end.

Definition on_number (f : Qc -> value) v := match v with Number q => f q | _ => Fault end.
Definition on_numbers (f : Qc -> Qc -> value) u v := on_number (fun p => on_number (f p) v) u.
Definition on_whole (f : Z -> value) v := match whole v with Some n => f n | None => Fault end.
Definition below (p q : Qc) := match Qccompare p q with Lt => true | _ => false end.
Definition floor (q : Qc) := frac (Qfloor q) 1.

(** An operator on two values. Its kind tells Faults.v when it gives a number. *)
Inductive binary :=
| Arithmetic (f : Qc -> Qc -> Qc) | Quotient (f : Qc -> Qc -> Qc)
| General (f : value -> value -> value).

Definition applied (op : binary) : value -> value -> value :=
  match op with
  | Arithmetic f => on_numbers (fun p q => Number (f p q))
  | Quotient f => on_numbers (fun p q => if is_zero q then Fault else Number (f p q))
  | General f => f
  end.
Coercion applied : binary >-> Funclass.

(** A fault on either side is the result, so that none can hide in a list or a comparison. *)
Definition strict (f : value -> value -> value) :=
  General (fun u v => match u, v with Fault, _ | _, Fault => Fault | _, _ => f u v end).

Definition add := Arithmetic Qcplus.
Definition multiply := Arithmetic Qcmult.
Definition minimum := Arithmetic (fun p q => if below q p then q else p).
Definition maximum := Arithmetic (fun p q => if below p q then q else p).
Definition divide := Quotient Qcdiv.
Definition floor_divide := Quotient (fun p q => floor (p / q)).
Definition modulo := Quotient (fun p q => p - q * floor (p / q)).
Definition xor := General (fun u v => on_whole (fun m => on_whole (fun n => int (Z.lxor m n)) v) u).
Definition absolute := on_number (fun q => Number (if below q 0 then - q else q)).
Definition less := Arithmetic (fun p q => ind (below p q)).
Definition at_most := Arithmetic (fun p q => ind (negb (below q p))).
Definition negation := on_number (fun q => truth (is_zero q)).
Definition equal := strict (fun u v => truth (u =? v)).
Definition prepend := strict Cons.
Definition is_in := strict (fun u v =>
  match v with Nil | Cons _ _ => truth (member u (items v)) | _ => Fault end).

Definition power := General (fun u v => on_number (fun q => on_whole (fun n =>
  if is_zero q && (n <? 0)%Z then Fault else Number (Q2Qc (Qpower q n))) v) u).

(** These ignore a fault on the right once the left has settled the answer. *)
Definition either := General (fun u v =>
  on_number (fun p => if is_zero p then negation (negation v) else truth true) u).
Definition both := General (fun u v =>
  on_number (fun p => if is_zero p then truth false else negation (negation v)) u).

(** As Python's, of a list of one to three bounds. *)
Definition range bounds :=
  let from low high stride := if (stride =? 0)%Z then Fault else
    list_of (map (fun k => int (low + stride * Z.of_nat k))
                 (seq 0 (Z.to_nat (- ((low - high) / stride))))) in
  match map whole (items bounds) with
  | [Some high] => from 0%Z high 1%Z
  | [Some low; Some high] => from low high 1%Z
  | [Some low; Some high; Some stride] => from low high stride
  | _ => Fault
  end.

(** Where an index points. A negative one counts from the end, and a bad one points past it. *)
Definition position {T} (xs : list T) (k : value) : nat :=
  match whole k with
  | Some n =>
      let size := Z.of_nat (length xs) in
      if ((- size <=? n) && (n <? size))%Z then Z.to_nat (n mod size) else length xs
  | None => length xs
  end.

Definition item := General (fun v k => let us := items v in nth (position us k) us Fault).

(** The number of the first row of a table that matches. [None] matches anything. *)
Fixpoint matches (pattern : list (option value)) (given : value) : bool :=
  match pattern, given with
  | Some u :: rest, Cons v vs => if u =? v then matches rest vs else false
  | None :: rest, Cons _ vs => matches rest vs
  | _, Fault => false
  | _, _ => true
  end.

Definition row (patterns : list (list (option value))) (given : value) :=
  (fix from k patterns := match patterns with
   | [] => Fault
   | pattern :: rest => if matches pattern given then int k else from (Z.succ k) rest
   end) 0%Z patterns.

(** Draws give weights, which [checked] turns into a probability law or a fault. *)
Definition bernoulli v : law value :=
  match v with Number p => [(truth false, 1 - p); (truth true, p)] | _ => [] end.

Definition uniformly v : law value :=
  let share := frac 1 (Pos.of_nat (length (items v))) in map (fun u => (u, share)) (items v).

Definition categorical v : law value :=
  match map items (items v) with
  | [us; chances] =>
      if Nat.eqb (length us) (length chances) && forallb is_number chances
      then combine us (map number chances) else []
  | _ => []
  end.

Definition checked (weights : law value) : law value :=
  let d := filter (fun e => negb (is_zero (snd e))) weights in
  if check_law d then d else surely Fault.

Lemma checked_is_law weights : is_law (checked weights).
Proof.
  unfold checked. destruct (check_law _) eqn:Hd; [now apply check_law_sound | apply surely_is_law].
Qed.
